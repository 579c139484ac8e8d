"""The quadratic exponent of a max-ent density, and its translation to and from (h, K)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Floats, Integers


@stored_record("exponent")
@dataclass(frozen=True)
class Exponent:
    """``slope · x - x' stiffness x / 2``, where x is a composition less ``centre``.

    Centring keeps rounding errors relative to each part's own scale. Written with h and K, the
    same function loses every digit when the parts span many orders of magnitude.
    """

    centre: Floats
    slope: Floats
    stiffness: Floats

    @classmethod
    def from_parameters(cls, fields: Floats, interactions: Floats) -> Self:
        centre = np.full(len(fields), 1 / len(fields))
        return cls(centre, fields + interactions @ centre, -interactions)

    def __call__(self, shares: Floats) -> Floats:
        x = deviations(shares, self.centre)
        return x @ self.slope - 0.5 * np.einsum("...i,...i", x @ self.stiffness, x)

    def gradient(self, shares: Floats) -> Floats:
        return self.slope - deviations(shares, self.centre) @ self.stiffness

    def reorder(self, order: Integers) -> Self:
        return type(self)(self.centre[order], self.slope[order], self.stiffness[order][:, order])

    def corner_heights(self) -> Floats:
        """The exponent at each corner of the simplex."""
        slope_change = self.stiffness @ self.centre  # From the centre to the origin.
        at_origin = -(self.slope + slope_change / 2) @ self.centre
        return at_origin + self.slope + slope_change - np.diag(self.stiffness) / 2

    def edge_peaks(self) -> tuple[Floats, Floats]:
        """The highest value on the edge between corners i and j, and part i's share there."""
        corners, interactions = self.corner_heights(), interactions_of(self.stiffness)
        rise = corners[:, None] - corners
        concave = interactions > np.abs(rise)
        vertex = 0.5 + np.divide(rise, 2 * interactions, out=np.zeros_like(rise), where=concave)
        share = np.where(concave, vertex, rise > 0)
        return corners + share * (rise + (1 - share) * interactions), share


def interactions_of(stiffness: Floats) -> Floats:
    """K: the matrix with a zero diagonal whose quadratic form is that of ``-stiffness``.

    That holds on the simplex, up to linear terms, which belong to the fields h.
    """
    diagonal = np.diag(stiffness)
    return (diagonal[:, None] + diagonal) / 2 - stiffness


def eliminate(stiffness: Floats, pivot: int) -> Floats:
    """The stiffness after substituting ``x[pivot] = -(sum of the other deviations)``.

    It has the same shape, with zeros in the pivot's row and column, and gives the same quadratic
    form for deviations that sum to 0.
    """
    shift = stiffness[pivot] - stiffness[pivot, pivot] / 2
    reduced = stiffness - (shift[:, None] + shift)
    reduced[pivot] = reduced[:, pivot] = 0
    return reduced


def deviations(shares: Floats, centre: Floats) -> Floats:
    """``shares - centre``, accurate even for a part that is within rounding of 1."""
    x = shares - centre
    largest = centre.argmax()
    if centre[largest] > 0.9:
        x[..., largest] = 0
        x[..., largest] = -x.sum(axis=-1)
    return x
