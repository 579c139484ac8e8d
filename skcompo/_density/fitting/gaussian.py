"""The Gaussian model of the amounts, and the moments that it is fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skcompo._density.family.structured import StructuredMatrix
from skcompo._utils.typing import Booleans, Floats, Integers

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
    ever_detected : ndarray of shape (n_parts,) or bool
        A part that no row shows has no links.
    extra_variances : ndarray of shape (n_parts,) or float
        Added to the variances of the amounts.
    """

    covariance: Floats
    membership: Floats
    n_rows: float
    unknown: Floats
    reliability: Floats
    fourth_moments: Floats | None = None
    ever_detected: Booleans | bool = True
    extra_variances: Floats | float = 0.0

    def without_matrices(self) -> Self:
        """All that the next E-step needs, so that the memory of the rest is free for its own."""
        return replace(self, covariance=np.zeros((0, 0)), fourth_moments=None)

    @cached_property
    def pair_noise(self) -> Floats:
        """The SD of each pair's correlation if it has no link, in units of ``1 / sqrt(n_rows)``.

        It is 1 for exact, normal data. Counting noise attenuates the correlations of rare parts,
        and with them this SD. Parts that happen to peak in the same few rows raise it.
        """
        assert self.fourth_moments is not None
        inverse = 1 / (np.diag(self.covariance) + SMALLEST_VARIANCE)
        variance = -2 * self.covariance**2 + self.fourth_moments
        variance *= inverse
        variance *= inverse[:, None]
        np.maximum(variance, np.outer(self.reliability, self.reliability), out=variance)
        return np.sqrt(np.maximum(variance, _LEAST_PAIR_NOISE**2, out=variance), out=variance)


@dataclass(frozen=True)
class Network:
    """A Gaussian model of the amounts, in standard units. Matrices have shape (n_parts, n_parts).

    Attributes
    ----------
    membership : ndarray of shape (n_parts, n_blocks)
    sd : ndarray of shape (n_parts,)
    precision, correlation : StructuredMatrix
        Each is the inverse of the other.
    trace_deficit : ndarray of shape (n_parts,)
        Each part's share of the gap ``n_parts - tr(precision @ data's correlations)``.
    order : ndarray of shape (n_parts,), optional
        The order in which the lasso visited the parts, if there was one.
    lengthening : ndarray of shape (n_parts,), optional
        The ``pair_lengthening`` of the lasso's step that led here.
    """

    membership: Floats
    sd: Floats
    precision: StructuredMatrix
    correlation: StructuredMatrix
    trace_deficit: Floats
    order: Integers | None = None
    lengthening: Floats | None = None
    n_iter: int = 1
    converged: bool = True

    @classmethod
    def independent(cls, membership: Floats, sd: Floats) -> Self:
        identity = StructuredMatrix.identity(len(sd))
        return cls(membership, sd, identity, identity, np.zeros(len(sd)))

    @property
    def is_sparse(self) -> bool:
        """Whether a lasso fitted it."""
        return self.order is not None

    @cached_property
    def level_slopes(self) -> Floats:
        """The amounts' precision times the membership: how each level depends on the amounts."""
        return (self.precision.times_by_terms(self.membership.T / self.sd) / self.sd).T

    def couplings(self) -> Floats:
        couplings = 0.0 - self.precision.to_dense()  # A plain minus would turn 0 into -0.
        np.fill_diagonal(couplings, 0)
        return couplings

    def partial_correlations(self) -> Floats:
        scale = self.precision.diag**-0.5
        return self.couplings() * np.outer(scale, scale)

    def residual_sd(self) -> Floats:
        """Of each amount, given all the others."""
        return self.sd / np.sqrt(self.precision.diag)

    def ratio_precision(self) -> StructuredMatrix:
        """The precision of the deviations once the levels are integrated out."""
        slopes = self.level_slopes
        weights = slopes @ np.linalg.inv(self.membership.T @ slopes)
        return self.precision.scaled(1 / self.sd).plus(slopes, -weights)

    def ratio_covariance(self, level_weights: Floats) -> StructuredMatrix:
        """The covariance of deviations that average 0 under these weights."""
        return self.correlation.scaled(self.sd).projected(self.membership, level_weights)

    def log_normaliser(self) -> float:
        """The log integral of ``exp(-x' ratio_precision x / 2)`` over the ratios."""
        n_parts, n_blocks = self.membership.shape
        of_amounts = np.linalg.slogdet(self.precision.dense)[1] - 2 * np.log(self.sd).sum()
        of_levels = np.linalg.slogdet(self.membership.T @ self.level_slopes)[1]
        return float((n_parts - n_blocks) * np.log(2 * np.pi) - of_amounts + of_levels) / 2

    def with_sd(self, sd: Floats) -> Self:
        return replace(self, sd=sd)


def has_couplings(n_parts: int) -> bool:
    """With three parts or fewer, the parts' own terms can absorb every pair."""
    return n_parts > 3
