"""What both methods find: the figures that are reported, and a model for new cells."""

from dataclasses import dataclass

import numpy as np

from skcompo._utils.typing import Booleans, Floats, Integers
from skcompo.information._bound import BITS_PER_NAT, Calibration, ScoredCells
from skcompo.information._conditioning import Conditioning
from skcompo.information._scoring import Decoder

# Less information than this, in nats, is rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Decoding:
    """A classifier's scores for the cells of a study, and the fitted parts that gave them.

    Attributes
    ----------
    cells : ScoredCells
    rows : ndarray of shape (n_scored,)
        The position in the study of each scored cell.
    decoder : Decoder or None
        Fitted to all the cells, if that was asked for.
    conditioning : Conditioning or None
        How the side variables are taken into account.
    is_applied : ndarray of shape (n_inputs, n_scored) or None
        Whether each input was applied at each cell's side values.
    """

    cells: ScoredCells
    rows: Integers
    decoder: Decoder | None
    conditioning: Conditioning | None = None
    is_applied: Booleans | None = None

    @property
    def untested_shares(self) -> Floats | None:
        """For each input, the share of all cells at whose side values it was hardly applied."""
        return None if self.is_applied is None else 1 - self.is_applied.mean(axis=1)


@dataclass(frozen=True)
class CapacityEstimate:
    """Capacity, mutual information (MI) and PCD. Information is in bits.

    Attributes
    ----------
    capacity, capacity_se, information, information_se : float
    optimal_distribution : ndarray of shape (n_inputs,)
    given, uniform : Calibration
        For the user's distribution of the inputs, and for equally likely ones.
    n_iter : int
    converged : bool
    decoding : Decoding
    pcd : ndarray of shape (n_inputs, n_inputs) or None
    extra_errors : ndarray of shape (2 + n_inputs ** 2,) or float
        For capacity, MI and the flattened PCD, the part of the standard error that the spread among
        subsamples misses. It is added to that spread in quadrature.
    """

    capacity: float
    capacity_se: float
    information: float
    information_se: float
    optimal_distribution: Floats
    given: Calibration
    uniform: Calibration
    n_iter: int
    converged: bool
    decoding: Decoding
    pcd: Floats | None = None
    extra_errors: Floats | float = 0.0


def in_bits(nats: float, distribution: Floats) -> float:
    """Convert nats to bits, and clip the result to between 0 and the entropy of the input."""
    if nats < _ROUNDING:
        return 0.0
    entropy = -distribution @ np.log2(np.maximum(distribution, 1e-300))
    return float(np.min([nats * BITS_PER_NAT, abs(entropy), np.log2(len(distribution))]))
