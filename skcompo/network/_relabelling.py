"""The ways in which a study's two conditions could have been assigned to its rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from skcompo._typing import Booleans, Integers
from skcompo.network._refitting import read_labels


@dataclass(frozen=True)
class Design:
    """Units of rows that change condition together, and pools of units that trade conditions.

    A group is one unit, in the pool of its stratum. A group that was measured under both
    conditions is two units, in a pool of their own.
    """

    unit_of_row: Integers
    pool_of_unit: Integers
    in_second: Booleans  # For each unit, its observed condition.

    @classmethod
    def read(cls, in_second: Booleans, groups: ArrayLike | None, strata: ArrayLike | None) -> Self:
        n_rows = len(in_second)
        names: list[Any] = []
        group: Integers = np.arange(n_rows)
        stratum: Integers = np.zeros(n_rows, dtype=np.intp)
        if groups is not None:
            names, group = read_labels(groups, "groups", n_rows)
        if strata is not None:
            stratum = read_labels(strata, "strata", n_rows)[1]
        first_row = np.unique(group, return_index=True)[1]
        straddling = stratum != stratum[first_row][group]
        if straddling.any():
            raise ValueError(
                f"Group {names[group[straddling.argmax()]]!r} has rows in more than one stratum, "
                "so it cannot be moved whole within one. Give each group a single stratum."
            )
        differs = in_second != in_second[first_row][group]
        _, rows, unit_of_row = np.unique(
            2 * group + differs, return_index=True, return_inverse=True
        )
        is_paired = np.bincount(group, differs) > 0
        pool = np.where(is_paired[group], stratum.max() + 1 + group, stratum)
        return cls(unit_of_row, pool[rows], in_second[rows])

    def count_arrangements(self) -> float:
        """How many distinct assignments there are, the observed one included."""
        sizes, seconds = (
            np.bincount(self.pool_of_unit),
            np.bincount(self.pool_of_unit, self.in_second),
        )
        log_count = np.sum(gammaln(sizes + 1) - gammaln(seconds + 1) - gammaln(sizes - seconds + 1))
        return float(np.round(np.exp(min(log_count, 700))))

    def is_balanced(self) -> bool:
        """Whether swapping the two conditions everywhere is one of the assignments."""
        return not np.bincount(self.pool_of_unit, self.in_second - 0.5).any()

    def draw(self, seed: int | None) -> Booleans:
        """Which rows are in the second condition: at random, or as observed if there is no seed."""
        assigned = self.in_second.copy()
        if seed is not None:
            shuffled = np.random.default_rng(seed).permutation(len(assigned))
            shuffled = shuffled[np.argsort(self.pool_of_unit[shuffled], kind="stable")]
            assigned[shuffled] = self.in_second[np.argsort(self.pool_of_unit, kind="stable")]
        return assigned[self.unit_of_row]
