"""Spreading many refits over workers, in whichever way pays for itself."""

import warnings
from collections.abc import Callable, Sequence
from time import thread_time
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from skcompo._parallel import run_tasks
from skcompo.network._refitting import Refits

# In seconds of work. Worker processes must import the package, which takes a second or two.
_PROCESSES_FROM = 5.0
# Threads start at once, but gain only where a refit spends its time outside the interpreter.
_THREADS_FROM_EACH = 0.02
_BLOCKS_PER_WORKER = 16


class Repeater:
    """Runs a refit once for each seed, and keeps count of the fits that did not converge.

    Each refit draws from its own seed, so how they are scheduled cannot change the result.
    """

    def __init__(self, n_jobs: int | None, verbose: int) -> None:
        self._workers, self._verbose = effective_n_jobs(n_jobs), verbose
        self._has_processes = False
        self._n_fits = self._n_unconverged = 0

    def run(
        self,
        refit: Callable[..., Refits],
        arguments: tuple[Any, ...],
        seeds: Sequence[Any],
        description: str,
    ) -> NDArray[np.float32]:
        """Stack ``refit(*arguments, seed)`` over the seeds, along a new first axis."""
        results, workers = [], self._workers
        if workers > 1 and not self._has_processes:
            start = thread_time()
            results.append(refit(*arguments, seeds[0]))
            seconds, seeds = thread_time() - start, seeds[1:]
            self._has_processes = seconds * len(seeds) >= _PROCESSES_FROM
            if not self._has_processes and seconds < _THREADS_FROM_EACH:
                workers = 1
        size = max(1, len(seeds) // (_BLOCKS_PER_WORKER * workers))
        tasks = [(refit, arguments, seeds[at : at + size]) for at in range(0, len(seeds), size)]
        for block in run_tasks(
            _run_block,
            tasks,
            n_jobs=workers,
            verbose=self._verbose,
            description=description,
            prefer="processes" if self._has_processes else "threads",
        ):
            results += block
        return np.array([self.record(result) for result in results])

    def record(self, result: Refits) -> NDArray[np.float32]:
        """Count the fits of a result, and return their couplings."""
        couplings, n_unconverged = result
        self._n_fits += len(couplings)
        self._n_unconverged += n_unconverged
        return couplings

    def warn_if_unconverged(self) -> None:
        if self._n_unconverged:
            warnings.warn(
                f"{self._n_unconverged} of {self._n_fits} refits did not converge. "
                "Raise the density's max_iter, or keep fewer parts.",
                ConvergenceWarning,
                stacklevel=4,
            )


def _run_block(
    refit: Callable[..., Refits], arguments: tuple[Any, ...], seeds: Sequence[Any]
) -> list[Refits]:
    return [refit(*arguments, seed) for seed in seeds]
