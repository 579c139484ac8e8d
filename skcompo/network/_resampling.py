"""Refitting a network on subsamples, and StARS, which chooses a penalty from such refits."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.extras import import_extra
from skcompo._utils.parallel import run_tasks
from skcompo._utils.study_design import StudyDesign
from skcompo._utils.typing import Floats, Table
from skcompo.network._preparation import Prepared

STARS_SUBSAMPLES = 20
# The L1 penalty is on the scale of a correlation, so at 1 the network is empty.
_STARS_GRID = np.geomspace(1, 0.001, 43)
# Below the noise level (see ``_follow_path``), StARS fits this many penalties, each warm-started
# from the last, before it checks whether to stop.
_STARS_STRIDE = 3


@dataclass
class Resampler:
    """Refits the network on subsamples, and keeps count of the fits that did not converge."""

    prepared: Prepared
    n_resamples: int
    n_jobs: int | None
    verbose: int
    n_fits: int = field(default=0, init=False)
    n_unconverged: int = field(default=0, init=False)

    def signs(
        self, n_units: int, penalties: list[tuple[float, float]], seeds: list[int], title: str
    ) -> NDArray[np.int8]:
        """The sign of each coupling, of shape (n_seeds, n_penalties, n_pairs)."""
        problem, design = self.prepared.problem, self.prepared.design
        results = run_tasks(
            _signs_in_subsample,
            [(problem, design, n_units, penalties, seed) for seed in seeds],
            # Each round of a fit is a short step in Python, so threads gain only on large tables.
            task_size=problem.fit_size / 20,
            job_size=problem.fit_size * (self.n_resamples + 5 * STARS_SUBSAMPLES),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            description=title,
        )
        self.n_fits += len(seeds) * len(penalties)
        self.n_unconverged += sum(n_unconverged for _, n_unconverged in results)
        return np.array([signs for signs, _ in results])


def _signs_in_subsample(
    problem: Any, design: StudyDesign, n_units: int, penalties: list[tuple[float, float]], seed: int
) -> tuple[NDArray[np.int8], int]:
    """The couplings' signs (n_penalties, n_pairs) in one subsample, and how many fits failed.

    A fit fails if it does not converge. Each subsample has a seed of its own, so scheduling cannot
    change the result.
    """
    rows = design.subsample(n_units / design.n_units, np.random.default_rng(seed))[0]
    matrices, n_unconverged = problem.take(rows).couplings(penalties, rough=True)
    above = ~np.tri(len(matrices[0]), dtype=bool)
    return np.array([np.sign(matrix[above]) for matrix in matrices], dtype=np.int8), n_unconverged


def choose_by_stars(
    resampler: Resampler,
    l1_ratio: float,
    given: Floats | None,
    max_instability: float,
    seeds: list[int],
) -> tuple[float, Table]:
    """The smallest penalty at which the network is stable, and the path that led there."""
    n_units = resampler.prepared.design.n_units
    # StARS's subsample size of 10 sqrt(n), capped so that a small study still leaves some out.
    size = int(min(10 * np.sqrt(n_units), 0.8 * n_units))
    grid = _STARS_GRID / l1_ratio if given is None else given
    # The penalty that equals two standard errors of a correlation in a subsample.
    noise_level = 2 / np.sqrt(size) / l1_ratio
    ends = range(np.sum(grid >= noise_level) + 1, len(grid), _STARS_STRIDE) if given is None else []
    path: list[tuple[float, float, float]] = []
    for alphas in np.split(grid, ends):
        penalties = [(float(alpha), l1_ratio) for alpha in alphas]
        frequencies = np.mean(resampler.signs(size, penalties, seeds, "StARS") != 0, axis=0)
        instabilities = np.mean(2 * frequencies * (1 - frequencies), axis=1)
        path += zip(alphas.tolist(), instabilities, frequencies.sum(axis=1), strict=True)
        n_stable, end = _follow_path(path, max_instability, noise_level)
        if end is not None:
            path = path[:end] if given is None else path
            break
    chosen = path[max(n_stable - 1, 0)][0]
    if n_stable in (0, len(path)) or (given is not None and n_stable == 1):
        warnings.warn(
            f"StARS chose alpha={chosen:.3g}, at the end of the grid, so the best penalty may lie "
            f"beyond it. Pass alphas that reach {'higher' if n_stable < 2 else 'lower'}.",
            UserWarning,
            stacklevel=4,
        )
    return chosen, import_extra("pandas").DataFrame(
        path, columns=["alpha", "instability", "n_edges"]
    )


def _follow_path(
    path: list[tuple[float, float, float]], max_instability: float, noise_level: float
) -> tuple[int, int | None]:
    """Apply the stopping rule of StARS to rows of (alpha, instability, n_edges), by falling alpha.

    Returns the length of the path up to and including its last stable penalty, and the length at
    which the search ends, or None if it should go on.

    At penalties above ``noise_level``, a subsample keeps few pairs by chance. Instability there
    comes from real edges as they enter the network, and is temporary, so the search goes on.
    """
    n_stable = 0
    for n_before, (alpha, instability, _) in enumerate(path):
        if instability <= max_instability and (alpha >= noise_level or n_stable == n_before):
            n_stable = n_before + 1
        elif alpha < noise_level:
            return n_stable, n_before + 1
    return n_stable, None
