"""Arithmetic on many cells, a chunk of cells at a time.

The intermediate arrays of a chunk fit in the processor's cache, so NumPy runs faster on chunks
than on whole tables, and needs little memory. Chunks depend only on the size of the input and are
combined in order, so results are the same on any number of threads.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from math import ceil
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs

from skcompo._utils.blas import one_blas_thread
from skcompo._utils.typing import Floats

Result = TypeVar("Result")

# The entries of a chunk's largest intermediate array, which then takes about a megabyte.
_CHUNK_ENTRIES = 200_000
# In a narrower chunk, a matrix product would spend its time reading the other factor.
_FEWEST_CELLS_IN_A_CHUNK = 128
# Below this many entries the time goes into calling NumPy, and single precision would save none.
_FEWEST_ENTRIES_FOR_SINGLE_PRECISION = 40_000

_THREADS: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("threads", default=None)


def fast_precision(n_entries: int) -> type[np.floating[Any]]:
    """float32 for a large array and float64 for a small one. Use it where six digits suffice."""
    return np.float32 if n_entries >= _FEWEST_ENTRIES_FOR_SINGLE_PRECISION else np.float64


@contextmanager
def chunk_threads(n_jobs: int | None) -> Iterator[None]:
    """Share the chunks of this thread's work among ``n_jobs`` threads.

    One pass over the cells takes a few milliseconds, which is less than joblib needs to hand out
    a round of tasks. So these threads are our own, and wait between passes.
    """
    n_threads = effective_n_jobs(n_jobs)
    if n_threads == 1 or _THREADS.get() is not None:
        yield
        return
    with ThreadPoolExecutor(n_threads - 1) as helpers:
        token = _THREADS.set((helpers, n_threads - 1))
        try:
            yield
        finally:
            _THREADS.reset(token)


def map_chunks(
    function: Callable[[slice], Result], n_cells: int, entries_per_cell: int
) -> list[Result]:
    """Call ``function`` with the slice of each chunk of cells, and list the results in order.

    ``entries_per_cell`` is the height of the largest array that the function makes.
    """
    n_chunks = ceil(n_cells * entries_per_cell / _CHUNK_ENTRIES)
    if n_chunks <= 1:
        return [function(slice(0, n_cells))]
    n_chunks += n_chunks % 2  # So that two threads finish together.
    size = max(ceil(n_cells / n_chunks), _FEWEST_CELLS_IN_A_CHUNK)
    chunks = [slice(start, start + size) for start in range(0, n_cells, size)]
    threads = _THREADS.get()
    if threads is None:
        return [function(chunk) for chunk in chunks]

    results: list[Any] = [None] * len(chunks)
    waiting = iter(list(enumerate(chunks)))

    def work() -> None:
        with one_blas_thread():
            for position, chunk in waiting:
                results[position] = function(chunk)

    helpers, n_helpers = threads
    futures = [helpers.submit(work) for _ in range(min(n_helpers, len(chunks) - 1))]
    work()
    for future in futures:
        future.result()
    return results


def sum_chunks(
    terms: Callable[[slice], Sequence[Floats]], n_cells: int, entries_per_cell: int
) -> list[Floats]:
    """Add up, in double precision, each of the arrays that ``terms`` returns for a chunk."""
    first, *others = map_chunks(terms, n_cells, entries_per_cell)
    totals: list[Floats] = [np.asarray(each, dtype=np.float64) for each in first]
    for chunk in others:
        for total, each in zip(totals, chunk, strict=True):
            total += each
    return totals
