"""The graphical lasso, with a penalty for each pair.

It minimises ``tr(R P) - log det P + Σ penalties |P|`` over precision matrices P, where R is a
correlation matrix and the sum leaves out the diagonal.

References
----------
Friedman, Hastie and Tibshirani (2008). Sparse inverse covariance estimation with the graphical
lasso. Biostatistics 9:432.

Witten, Friedman and Simon (2011). New insights and faster computations for the graphical lasso.
J Comput Graph Stat 20:892.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skcompo._density.family.linalg import cholesky, invert_factored
from skcompo._utils.jit import REORDERED, kernel
from skcompo._utils.typing import Booleans, Floats, Integers

_MOST_PASSES = 1000


class LassoSolution(NamedTuple):
    precision: Floats  # With exact zeros.
    covariance: Floats  # Its inverse.
    converged: bool


def solve_lasso(
    correlation: Floats,
    penalties: Floats,
    order: Integers,
    start: tuple[Floats, Floats] | None,
    tol: float,
    max_iter: int,
) -> LassoSolution:
    """Solve the graphical lasso, for each connected component by itself.

    Parameters
    ----------
    correlation, penalties : ndarray of shape (n_parts, n_parts)
        The penalties are positive.
    order : ndarray of shape (n_parts,)
        The order in which the parts are visited.
    start : two ndarrays of shape (n_parts, n_parts), or None
        From a similar problem: its precision and its covariance.
    tol : float
        The largest change of a correlation in the last sweep.
    max_iter : int
        The most sweeps.
    """
    n_parts = len(correlation)
    precision, covariance, converged = np.eye(n_parts), np.eye(n_parts), True
    # Parts are connected in the solution exactly if a chain of pairs above the penalty joins them.
    component = _components(np.abs(correlation) > penalties)
    for label in np.flatnonzero(np.bincount(component) > 1):
        parts = order[component[order] == label]
        pairs = parts[:, None] * n_parts + parts
        own_start = None if start is None else (start[0].take(pairs), start[1].take(pairs))
        solution = _solve_component(
            correlation.take(pairs), penalties.take(pairs), own_start, tol, max_iter
        )
        precision.put(pairs, solution.precision)
        covariance.put(pairs, solution.covariance)
        converged &= solution.converged
    return LassoSolution(precision, covariance, converged)


def _components(is_pair: Booleans) -> Integers:
    """Each part's connected component, given a symmetric matrix of which pairs are joined."""
    # Built in the form that SciPy needs, since converting would take longer than a small lasso.
    rows, columns = np.divmod(np.flatnonzero(is_pair), len(is_pair))
    starts = np.searchsorted(rows, np.arange(len(is_pair) + 1))
    arrays = np.ones(len(rows)), columns.astype(np.int32), starts.astype(np.int32)
    graph = sparse.csr_array(arrays, shape=is_pair.shape)
    return np.asarray(connected_components(graph, connection="strong")[1])


def _solve_component(
    correlation: Floats,
    penalties: Floats,
    start: tuple[Floats, Floats] | None,
    tol: float,
    max_iter: int,
) -> LassoSolution:
    # The sweeps keep the covariance positive definite and within the penalties of the correlations,
    # provided that it starts so.
    if start is not None:
        covariance = correlation + np.clip(start[1] - correlation, -penalties, penalties)
        np.fill_diagonal(covariance, 1)
        regressions = -start[0] / np.diag(start[0])[:, None]
        np.fill_diagonal(regressions, 0)
    if start is None or cholesky(covariance) is None:
        pairs = correlation - np.eye(len(correlation))
        covariance = correlation - pairs / np.max(np.abs(pairs) / penalties)
        regressions = np.zeros_like(correlation)
    while max_iter > 0:
        n_sweeps, change = _descend(correlation, penalties, covariance, regressions, tol, max_iter)
        diagonal = 1 / (1 - np.vecdot(regressions, covariance))
        precision = regressions * (-diagonal[:, None] / 2)
        precision = precision + precision.T + np.diag(diagonal)
        if (factor := cholesky(precision)) is not None:
            return LassoSolution(precision, invert_factored(factor), change <= tol)
        # Under a very weak penalty, a small error in the covariance is a large one in its inverse.
        tol, max_iter = tol / 100, max_iter - n_sweeps
    return LassoSolution(np.eye(len(correlation)), np.eye(len(correlation)), False)


def _descend(
    correlation: Floats,
    penalties: Floats,
    covariance: Floats,
    regressions: Floats,
    tol: float,
    max_iter: int,
) -> tuple[int, float]:
    """Block coordinate descent, in place. Returns the number of sweeps and the last one's change.

    This loop is in Python so that Ctrl-C is heard between sweeps.
    """
    change = 0.1
    for n_sweeps in range(1, max_iter + 1):
        # A regression need not be solved much more finely than the sweeps have converged.
        change = _sweep(correlation, penalties, covariance, regressions, 0.1 * min(change, 0.1))
        if change <= tol:
            return n_sweeps, change
    return max_iter, change


@kernel(REORDERED)
def _sweep(
    correlation: Floats, penalties: Floats, covariance: Floats, regressions: Floats, goal: float
) -> float:
    """Update each part once, in place, and return the largest change of a correlation.

    Row i of ``regressions`` solves a lasso of part i on the others, with ``covariance`` as its
    Gram matrix, to within ``goal``. Its fitted covariances then become row and column i of
    ``covariance``.
    """
    size = len(correlation)
    fitted, change = np.empty(size), 0.0
    for i in range(size):
        for k in range(size):
            fitted[k] = 0.0
        for j in range(size):
            if regressions[i, j] != 0:
                _add_row(fitted, regressions[i, j], covariance, j)
        for _ in range(_MOST_PASSES):
            largest_step = 0.0
            for j in range(size):
                old, residual = regressions[i, j], correlation[i, j] - fitted[j]
                if j == i or (old == 0 and abs(residual) <= penalties[i, j]):
                    continue
                free = old + residual
                regressions[i, j] = free - min(max(free, -penalties[i, j]), penalties[i, j])
                largest_step = max(largest_step, abs(regressions[i, j] - old))
                _add_row(fitted, regressions[i, j] - old, covariance, j)
            unexplained = 1.0
            for k in range(size):
                unexplained -= regressions[i, k] * fitted[k]
            if largest_step <= goal * unexplained:
                break
        fitted[i] = 1.0
        for k in range(size):
            change = max(change, abs(fitted[k] - covariance[i, k]))
            covariance[i, k] = covariance[k, i] = fitted[k]
    return change


@kernel(forceinline=True)
def _add_row(total: Floats, factor: float, matrix: Floats, row: int) -> None:
    for k in range(len(total)):
        total[k] += factor * matrix[row, k]
