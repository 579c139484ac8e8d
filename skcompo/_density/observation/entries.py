"""What each entry of a table says about the amount of its part."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.typing import Booleans, Floats, Integers

# The amount is exactly the value; is the mean of a Poisson count; is below the value; is unknown.
EXACT, COUNT, BELOW, MISSING = range(4)

# Where a count of 0, and an amount below its limit, stand until the model has a better idea.
_STARTING_COUNT = 0.5
_STARTING_FRACTION_OF_LIMIT = 0.65


@dataclass(frozen=True)
class Entries:
    """The kind and the value of each entry, both of shape (n_rows, n_parts).

    Counts, and the limits beside them, are in reads. Measurements and their limits are shares of
    what was detected in their row. The value of a missing entry is 1.
    """

    kinds: NDArray[np.int8]
    values: Floats

    @classmethod
    def exact(cls, shares: Floats) -> Self:
        return cls(np.zeros(shares.shape, dtype=np.int8), shares)

    def take(self, rows: Any) -> Self:
        return type(self)(self.kinds[rows], self.values[rows])

    @cached_property
    def are_exact(self) -> bool:
        return not self.kinds.any()

    @cached_property
    def counted(self) -> Integers | slice:
        """Where the counts are in the flattened table. A slice spares a copy if all are."""
        is_count = self.kinds == COUNT
        return slice(None) if is_count.all() else np.flatnonzero(is_count)

    @cached_property
    def bounded(self) -> Integers:
        """Where the entries that are below a limit, or missing, are in the flattened table."""
        return np.flatnonzero(self.kinds >= BELOW)

    @cached_property
    def log_limits(self) -> Floats:
        """The logarithm of the upper limit of each of the ``bounded`` entries."""
        is_missing = self.kinds.ravel()[self.bounded] == MISSING
        return np.where(is_missing, np.inf, np.log(self.values.ravel()[self.bounded]))

    def detected(self) -> Booleans:
        """Which entries show that their part is present."""
        return (self.kinds <= COUNT) & (self.values > 0)

    @cached_property
    def ever_detected(self) -> Booleans:
        """For each part, whether any row shows it."""
        return np.asarray(self.detected().any(axis=0))

    def rough_logs(self) -> Floats:
        """A first guess at the log amounts, which is 0 for the missing ones."""
        logs = np.log(self.values + _STARTING_COUNT * (self.kinds == COUNT))
        return logs + np.log(_STARTING_FRACTION_OF_LIMIT) * (self.kinds == BELOW)


@dataclass(frozen=True)
class ObservedTable:
    """A table as the solvers see it.

    Attributes
    ----------
    entries : Entries
    weights : ndarray of shape (n_rows,)
        How many times each row counts. All are positive.
    terms : ndarray of shape (n_rows, n_terms)
        The covariates as numbers. Without covariates it has no columns.
    membership : ndarray of shape (n_parts, n_blocks)
        1 where a part belongs to a block of parts that were measured together, and 0 elsewhere.
    """

    entries: Entries
    weights: Floats
    terms: Floats
    membership: Floats

    def take(self, rows: Any) -> Self:
        entries = self.entries.take(rows)
        return type(self)(entries, self.weights[rows], self.terms[rows], self.membership)

    @property
    def n_parts(self) -> int:
        return len(self.membership)

    @property
    def is_plain(self) -> bool:
        """Whether it is one block without covariates."""
        return not self.terms.size and self.membership.shape[1] == 1

    @cached_property
    def n_rows(self) -> float:
        """The total weight, held within a range in which every formula stays finite."""
        return float(np.clip(self.weights.sum(), 0.01, 1e20))

    @cached_property
    def row_weights(self) -> Floats:
        """The weights, scaled to sum to 1."""
        return self.weights / self.weights.sum()

    @cached_property
    def term_means(self) -> Floats:
        return self.row_weights @ self.terms

    @cached_property
    def whitening(self) -> Floats:
        """The matrix that makes the centred terms uncorrelated, with unit variance.

        A subsample may lack a category. Such redundant directions are left out.
        """
        centred = self.terms - self.term_means
        if not centred.size:
            return np.zeros((0, 0))
        sd = np.sqrt(self.row_weights @ centred**2)
        scale = np.divide(1, sd, out=np.zeros_like(sd), where=np.ptp(self.terms, axis=0) > 0)
        scaled = centred * scale
        variances, axes = np.linalg.eigh(scaled.T * self.row_weights @ scaled)
        kept = variances > 1e-10
        return scale[:, None] * axes[:, kept] / np.sqrt(variances[kept])

    @cached_property
    def design(self) -> Floats:
        """A column of ones, then the whitened terms. The columns are orthonormal, by weight."""
        ones = np.ones((len(self.weights), 1))
        return np.hstack([ones, (self.terms - self.term_means) @ self.whitening])

    @property
    def residual_inflation(self) -> float:
        """The factor on a residual variance that makes up for the coefficients of the terms."""
        return self.n_rows / max(self.n_rows - self.design.shape[1] + 1, self.n_rows / 10)
