"""Whether a capacity is more than chance would give."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skcompo._utils.fitting import make_generator
from skcompo._utils.parallel import run_tasks
from skcompo._utils.study_design import Permutations
from skcompo._utils.typing import Seed, Table
from skcompo.information._capacity import ChannelCapacity
from skcompo.information._cells import Cells
from skcompo.information._inference.intervals import open_study
from skcompo.information._inference.results import PermutationTest
from skcompo.information._inference.shuffling import side_permutations, stimulus_permutations
from skcompo.information._params import CapacityParams
from skcompo.information._study import estimate_capacity, warn_unless_converged

# Capacities within this many bits count as tied. A shuffle that only renames the inputs must tie
# with the observed capacity, despite rounding.
_TIE = 1e-6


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
        with several are shuffled within: cell by cell or, where a replicate's cells of one
        stimulus share an offset as those of a well do, well by well.
    shuffle : {"stimulus", "side_variables"}, default="stimulus"
        ``"stimulus"`` asks whether the response says anything about it. It is shuffled among
        cells with the same side variables, numeric ones being cut into tenths.
        ``"side_variables"`` asks whether knowing them adds to the capacity. They are shuffled
        among cells with the same stimulus.
    n_permutations : int, default=199
        The number of shuffles. The p-value is at least ``1 / (n_permutations + 1)``, and few
        wells limit it too: three for each of two inputs can be split in only ten ways.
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
    cells = study.complete_cells()
    if shuffle == "stimulus":
        permutations = stimulus_permutations(cells)
    elif len(cells.side):
        permutations = side_permutations(cells)
    else:
        raise ValueError("There are no side variables to shuffle: the estimator has none.")
    params = replace(study.params, n_jobs=1, verbose=0)
    seeds = make_generator(random_state).integers(2**31, size=n_permutations).tolist()
    size = params.work(*cells.X.shape)
    results = run_tasks(
        _shuffled_capacity,
        [(params, cells, shuffle, permutations, seed) for seed in (None, *seeds)],
        task_size=size,
        job_size=size * len(seeds),
        n_jobs=n_jobs,
        verbose=verbose,
        description="Permutations",
    )
    capacities, flags = map(np.array, zip(*results, strict=True))
    warn_unless_converged(bool(flags.all()), params)
    p_value = float(np.mean(capacities >= capacities[0] - _TIE))
    return PermutationTest(float(capacities[0]), capacities[1:], p_value, shuffle)


def _shuffled_capacity(
    params: CapacityParams, cells: Cells, shuffle: str, permutations: Permutations, seed: int | None
) -> tuple[float, bool]:
    """The capacity after one shuffle or, with no seed, of the data as they are."""
    if seed is not None:
        params = replace(params, is_resample=True)
        donors = permutations.draw(np.random.default_rng(seed))
        if shuffle == "stimulus":
            cells = replace(cells, codes=cells.codes[donors])
        else:
            n = cells.n_responses
            cells = replace(cells, X=np.hstack([cells.X[:, :n], cells.X[donors, n:]]))
    result = estimate_capacity(params, cells, pcd=False)
    return result.capacity, result.converged
