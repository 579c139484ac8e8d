"""The Gaussian model of the amounts, and the moments that it is fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skcompo._density.family.low_rank import CorrectedMatrix, project
from skcompo._utils.typing import Floats, Integers

# No amount is taken to vary by less than 0.01%, which keeps constant parts finite.
SMALLEST_VARIANCE = 1e-8
# Below this, the E-step's own small errors would link parts that were never seen.
_LEAST_PAIR_NOISE = 0.1


@dataclass(frozen=True)
class Moments:
    """What the M-step needs to know about a table.

    Attributes
    ----------
    covariance : ndarray of shape (n_parts, n_parts)
        Of the deviations, with any choice of level.
    membership : ndarray of shape (n_parts, n_blocks)
    n_rows : float
    unknown : ndarray of shape (n_parts,)
        How much of each part the data leave open, from 0 to 1. Its variance is drawn towards the
        typical one, by this much of a weak prior.
    reliability : ndarray of shape (n_parts,)
        The share of each part's variance that its posterior means show.
    fourth_moments : ndarray of shape (n_parts, n_parts), optional
        The mean of the product of two parts' squared posterior means. A lasso needs it.
    extra_variances : ndarray of shape (n_parts,) or float
        Added to the variances of the amounts.
    """

    covariance: Floats
    membership: Floats
    n_rows: float
    unknown: Floats
    reliability: Floats
    fourth_moments: Floats | None = None
    extra_variances: Floats | float = 0.0

    @cached_property
    def pair_noise(self) -> Floats:
        """The SD of each pair's correlation if it has no link, in units of ``1 / sqrt(n_rows)``.

        It is 1 for exact, normal data. Counting noise attenuates the correlations of rare parts,
        and with them this SD. Parts that happen to peak in the same few rows raise it.
        """
        assert self.fourth_moments is not None
        inverse = 1 / (np.diag(self.covariance) + SMALLEST_VARIANCE)
        observed = self.fourth_moments - 2 * self.covariance**2
        observed *= inverse
        observed *= inverse[:, None]
        expected = np.maximum(np.outer(self.reliability, self.reliability), _LEAST_PAIR_NOISE**2)
        return np.sqrt(np.maximum(observed, expected))


@dataclass(frozen=True)
class Network:
    """A Gaussian model of the amounts, in standard units. Matrices have shape (n_parts, n_parts).

    Attributes
    ----------
    membership : ndarray of shape (n_parts, n_blocks)
    sd : ndarray of shape (n_parts,)
    precision, correlation : ndarray
        Each is the inverse of the other.
    shrinkage : ndarray
        The model's correlations less the data's.
    order : ndarray of shape (n_parts,), optional
        The order in which the lasso visited the parts, if there was one.
    """

    membership: Floats
    sd: Floats
    precision: Floats
    correlation: Floats
    shrinkage: Floats
    order: Integers | None = None
    n_iter: int = 1
    converged: bool = True

    @classmethod
    def independent(cls, membership: Floats, sd: Floats) -> Self:
        identity = np.eye(len(sd))
        return cls(membership, sd, identity, identity, np.zeros(identity.shape))

    @cached_property
    def level_slopes(self) -> Floats:
        """The amounts' precision times the membership: how each level depends on the amounts."""
        return self.precision @ (self.membership / self.sd[:, None]) / self.sd[:, None]

    def couplings(self) -> Floats:
        return np.diag(np.diag(self.precision)) - self.precision + 0.0

    def partial_correlations(self) -> Floats:
        scale = np.diag(self.precision) ** -0.5
        return self.couplings() * np.outer(scale, scale)

    def residual_sd(self) -> Floats:
        """Of each amount, given all the others."""
        return self.sd / np.sqrt(np.diag(self.precision))

    def ratio_precision(self) -> CorrectedMatrix:
        """The precision of the deviations once the levels are integrated out."""
        slopes = self.level_slopes
        precision = self.precision / self.sd
        precision /= self.sd[:, None]
        return CorrectedMatrix(
            precision, slopes, -slopes @ np.linalg.inv(self.membership.T @ slopes)
        )

    def ratio_covariance(self, level_weights: Floats) -> Floats:
        """The covariance of deviations that average 0 under these weights."""
        covariance = self.correlation * self.sd
        covariance *= self.sd[:, None]
        return project(covariance, self.membership, level_weights)

    def log_normaliser(self) -> float:
        """The log integral of ``exp(-x' ratio_precision x / 2)`` over the ratios."""
        n_parts, n_blocks = self.membership.shape
        of_amounts = np.linalg.slogdet(self.precision)[1] - 2 * np.log(self.sd).sum()
        of_levels = np.linalg.slogdet(self.membership.T @ self.level_slopes)[1]
        return float((n_parts - n_blocks) * np.log(2 * np.pi) - of_amounts + of_levels) / 2

    def lost_dimensions(self) -> Floats:
        """Each part's share of the gap ``n_parts - tr(precision @ data's correlations)``."""
        return np.vecdot(self.precision, self.shrinkage)

    def with_sd(self, sd: Floats) -> Self:
        return replace(self, sd=sd)


def has_couplings(n_parts: int) -> bool:
    """With three parts or fewer, the parts' own terms can absorb every pair."""
    return n_parts > 3
