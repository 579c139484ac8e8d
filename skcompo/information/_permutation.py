"""Whether a capacity is more than chance would give."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skcompo._dispatch import run_timed
from skcompo._fitting import make_generator
from skcompo._typing import Integers, Seed, Table
from skcompo.information._capacity import ChannelCapacity
from skcompo.information._cells import Cells
from skcompo.information._folds import code_of_each_group
from skcompo.information._intervals import open_study
from skcompo.information._measurement import Recipe
from skcompo.information._results import PermutationTest
from skcompo.information._study import measure, warn_unless_converged
from skcompo.information._table import Layout

_SIDE_BINS = 10
_TIE = 1e-7  # Bits. Equal arrangements differ by the solvers' tolerance.


def permutation_test(
    estimator: ChannelCapacity,
    X: Table,
    y: Any,
    *,
    groups: Any = None,
    shuffle: str = "stimulus",
    n_permutations: int = 199,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> PermutationTest:
    """The null distribution of the capacity, and its p-value, by shuffling and refitting.

    Parameters
    ----------
    estimator, X, y
        As in :func:`confidence_interval`.
    groups : array-like of shape (n_cells,), optional
        Wells or replicates. Groups with one value of what is shuffled trade it whole. Groups
        with several are shuffled within.
    shuffle : {"stimulus", "side_variables"}, default="stimulus"
        ``"stimulus"`` asks whether the response says anything about it. It is shuffled among
        cells with the same side variables, numeric ones being cut into tenths.
        ``"side_variables"`` asks whether knowing them adds to the capacity. They are shuffled
        among cells with the same stimulus.
    n_permutations : int, default=199
        The number of shuffles. The smallest possible p-value is ``1 / (n_permutations + 1)``.
    n_jobs, random_state, verbose
        As in :func:`confidence_interval`.

    Returns
    -------
    PermutationTest

    Examples
    --------
    >>> from skcompo.datasets import make_dose_response
    >>> study = make_dose_response(100, family="normal", random_state=0)
    >>> permutation_test(ChannelCapacity(), study.data, study.target, n_permutations=19).p_value
    0.05
    """
    if shuffle not in ("stimulus", "side_variables"):
        raise ValueError(f"shuffle must be 'stimulus' or 'side_variables', not {shuffle!r}.")
    check_scalar(n_permutations, "n_permutations", Integral, min_val=1)
    study = open_study(estimator, X, y, groups)
    cells = study.cells()
    if shuffle == "stimulus":
        values, strata = cells.codes, _side_strata(cells, study.layout)
    elif len(cells.side):
        values, strata = _row_codes(cells.X[:, cells.side]), cells.codes
    else:
        raise ValueError("There are no side variables to shuffle: the estimator has none.")
    units, pools = _exchangeable_units(values, strata, cells.groups)
    recipe = replace(study.recipe, n_jobs=1, verbose=0)
    seeds = make_generator(random_state).integers(2**31, size=n_permutations).tolist()
    results = run_timed(
        _shuffled_capacity,
        [(recipe, cells, shuffle, units, pools, seed) for seed in (None, *seeds)],
        n_jobs=n_jobs,
        verbose=verbose,
        description="Permutations",
        foreign=not recipe.is_built_in,
    )
    capacities, flags = map(np.array, zip(*results, strict=True))
    warn_unless_converged(bool(flags.all()), recipe)
    p_value = float(np.mean(capacities >= capacities[0] - _TIE))
    return PermutationTest(float(capacities[0]), capacities[1:], p_value, shuffle)


def _exchangeable_units(
    values: Integers, strata: Integers, groups: Integers | None
) -> tuple[Integers, Integers]:
    """Each cell's unit, which moves as one, and each unit's pool, within which it moves."""
    cells = np.arange(len(values))
    if groups is None:
        return cells, strata
    is_whole = code_of_each_group(values, groups)[groups] >= 0
    # Whole groups are pooled with those that cover the same strata.
    covered: dict[int, set[int]] = {}
    for group, stratum in np.unique(np.c_[groups, strata], axis=0).tolist():
        covered.setdefault(group, set()).add(stratum)
    kinds: dict[frozenset[int], int] = {}
    kind = np.zeros(groups.max() + 1, dtype=np.intp)
    for group, own in covered.items():
        kind[group] = kinds.setdefault(frozenset(own), len(kinds))
    pools = _row_codes(
        np.c_[np.where(is_whole, -1, groups), np.where(is_whole, kind[groups], strata)]
    )
    keys = np.where(is_whole, -1 - groups, cells)
    _, first, units = np.unique(keys, return_index=True, return_inverse=True)
    return units, pools[first]


def _side_strata(cells: Cells, layout: Layout) -> Integers:
    """Cells with alike side variables. A shuffle must keep the stimulus's tie to those."""
    side = cells.X[:, cells.side]
    widths = [1 if levels is None else len(levels) for levels in layout.levels]
    for column, levels in zip(np.cumsum(widths, dtype=int) - 1, layout.levels, strict=True):
        if levels is None:
            values = side[:, column]
            if cells.groups is not None:  # A group that moves whole must lie in one bin.
                sizes = np.maximum(np.bincount(cells.groups), 1)
                means = (np.bincount(cells.groups, values) / sizes)[cells.groups]
                is_whole = code_of_each_group(cells.codes, cells.groups)[cells.groups] >= 0
                values = np.where(is_whole, means, values)
            n_bins = int(np.clip(cells.units_per_input.sum() // 8, 1, _SIDE_BINS))
            edges = np.quantile(values, np.arange(1, n_bins) / n_bins)
            side[:, column] = np.searchsorted(edges, values)
    return _row_codes(side)


def _row_codes(table: Any) -> Integers:
    if table.shape[1] == 0:
        return np.zeros(len(table), dtype=np.intp)
    return np.unique(table, axis=0, return_inverse=True)[1].ravel()


def _donors(units: Integers, pools: Integers, generator: np.random.Generator) -> Integers:
    """For each cell, the cell whose value it takes."""
    source = np.empty(len(pools), dtype=np.intp)
    source[np.argsort(pools, kind="stable")] = np.lexsort((generator.random(len(pools)), pools))
    representative = np.empty(len(pools), dtype=np.intp)
    representative[units] = np.arange(len(units))
    return representative[source[units]]


def _shuffled_capacity(
    recipe: Recipe, cells: Cells, shuffle: str, units: Integers, pools: Integers, seed: int | None
) -> tuple[float, bool]:
    """The capacity after one shuffle or, with no seed, of the data as they are."""
    if seed is not None:
        recipe = replace(recipe, is_resample=True)
        donors = _donors(units, pools, np.random.default_rng(seed))
        if shuffle == "stimulus":
            cells = replace(cells, codes=cells.codes[donors])
        else:
            n = cells.n_responses
            cells = replace(cells, X=np.hstack([cells.X[:, :n], cells.X[donors, n:]]))
    result = measure(recipe, cells, pcd=False)
    return result.capacity, result.converged
