"""Running independent tasks through joblib, with the same result for any ``n_jobs``."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from skcompo._utils.blas import one_blas_thread
from skcompo._utils.extras import import_extra

Result = TypeVar("Result")

# Sizes are rough counts of arithmetic operations.
# Smaller tasks are mostly Python, so threads would only queue for the interpreter.
_SMALLEST_TASK_FOR_THREADS = 2e7
# Smaller jobs are done before worker processes have started and imported the package.
_SMALLEST_JOB_FOR_PROCESSES = 4e9


def run_tasks(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    *,
    task_size: float,
    job_size: float = 0,
    n_jobs: int | None,
    verbose: int = 0,
    description: str = "",
) -> list[Result]:
    """Return ``[function(*task) for task in tasks]``, on workers if the work is large enough.

    A backend or a number of workers set with ``joblib.parallel_config`` is used at any size.

    Parameters
    ----------
    function : callable
        It must be picklable and return its result, so that any joblib backend works.
    tasks : sequence of tuples
        The arguments of each call.
    task_size : float
        About how many arithmetic operations one task takes. Large tasks go to threads.
    job_size : float, default=0
        The same for the whole job, which may span several calls. A large job goes to processes.
        Leave it out if the tasks spend their time in kernels, which threads run just as well.
    n_jobs : int or None
        The most workers to use.
    verbose, description
        Whether to show a progress bar, and its title.
    """
    is_configured = effective_n_jobs(None) > 1
    in_processes = job_size >= _SMALLEST_JOB_FOR_PROCESSES
    is_large = len(tasks) > 1 and (in_processes or task_size >= _SMALLEST_TASK_FOR_THREADS)
    workers = effective_n_jobs(n_jobs) if tasks and (is_large or is_configured) else 1
    results: Iterable[Result]
    with one_blas_thread():
        if workers == 1:
            results = (function(*task) for task in tasks)
        else:
            # Processes are joblib's default. To ask for them would clash with require="sharedmem".
            hint = {} if in_processes else {"prefer": "threads"}
            can_stream = get_active_backend(**hint)[0].supports_return_generator
            return_as = "generator" if verbose and can_stream else "list"
            parallel = Parallel(n_jobs=workers, return_as=return_as, **hint)
            results = parallel(delayed(_run_task)(function, task) for task in tasks)
        if verbose:
            results = import_extra("tqdm.auto").tqdm(results, total=len(tasks), desc=description)
        return list(results)


def count_progress(most: int, verbose: int, description: str) -> Iterable[int]:
    """Count from 1 to ``most``, for a loop that may end sooner. ``verbose`` shows the count."""
    numbers = iter(range(1, most + 1))
    return import_extra("tqdm.auto").tqdm(numbers, desc=description) if verbose else numbers


def _run_task(function: Callable[..., Result], task: tuple[Any, ...]) -> Result:
    with one_blas_thread():  # A worker may have BLAS settings of its own.
        return function(*task)
