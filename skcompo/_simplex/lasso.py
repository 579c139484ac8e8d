"""The precision on a hyperplane under an elastic net on its off-diagonal entries.

Coordinate descent is quickest where the network is sparse. Under a weak penalty it crawls along
the directions that the likelihood cannot see, so ADMM takes over if it has not finished.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from skcompo._simplex.descent import largest_violation, sweep_rows
from skcompo._simplex.linalg import (
    Hyperplane,
    cholesky,
    extrapolate,
    invert_triangle,
    log_determinant,
)
from skcompo._simplex.ridge import shrink_towards
from skcompo._typing import Floats

# An iteration is this many sweeps of descent or steps of ADMM.
_CYCLE = 5
_MOST_DESCENT_CYCLES = 20


class _Problem(NamedTuple):
    correlation: Floats
    plane: Hyperplane
    lasso: float
    ridge: float

    def violation(self, precision: Floats, covariance: Floats) -> float:
        return largest_violation(precision, covariance, self.correlation, self.lasso, self.ridge)

    def loss(self, precision: Floats) -> tuple[float, Floats | None]:
        """Twice the penalised loss, and the Cholesky factor on the plane if there is one."""
        factor = cholesky(self.plane.restrict(precision))
        if factor is None:
            return np.inf, None
        pairs = precision - np.diag(np.diag(precision))
        penalty = self.lasso * np.abs(pairs).sum() + self.ridge / 2 * np.vdot(pairs, pairs)
        return np.vdot(self.correlation, precision) - log_determinant(factor) + penalty, factor

    def covariance(self, factor: Floats) -> Floats:
        root = self.plane.embed(invert_triangle(factor).T)
        return root @ root.T


def solve_lasso(
    correlation: Floats, plane: Hyperplane, lasso: float, ridge: float, tol: float, max_iter: int
) -> tuple[Floats, int, bool]:
    """The N x N precision, with exact zeros; the iterations; and convergence."""
    problem = _Problem(np.ascontiguousarray(correlation), plane, float(lasso), float(ridge))
    precision = np.eye(len(correlation))
    covariance = precision - np.outer(plane.normal, plane.normal)
    for n_iter in range(1, min(max_iter, _MOST_DESCENT_CYCLES) + 1):
        iterates = []
        for _ in range(_CYCLE):
            sweep_rows(precision, covariance, problem.correlation, problem.lasso, problem.ridge)
            if problem.violation(precision, covariance) <= tol:
                return precision, n_iter, True
            iterates.append(precision.copy())
        precision, covariance = _leap(problem, iterates)
    precision, n_more, converged = _admm(problem, precision, covariance, tol, max_iter - n_iter)
    return precision, n_iter + n_more, converged


def _leap(problem: _Problem, iterates: list[Floats]) -> tuple[Floats, Floats]:
    """The better of the last iterate and its extrapolation, with a fresh inverse."""
    precision = iterates[-1]
    support = np.flatnonzero(precision)
    path = np.array([iterate.ravel()[support] for iterate in iterates])
    leap = extrapolate(path[1:], np.diff(path, axis=0)) - path[-1]
    is_pair = support % (len(precision) + 1) != 0
    loss, factor = problem.loss(precision)
    for length in (1.0, 0.3, 0.1):
        entries, candidate = path[-1] + length * leap, np.zeros_like(precision)
        candidate.flat[support] = np.where(is_pair & (entries * path[-1] < 0), 0, entries)
        new_loss, new_factor = problem.loss(candidate)
        if new_loss <= loss + 1e-13 * abs(loss):
            precision, factor = candidate, new_factor
            break
    assert factor is not None
    return precision, problem.covariance(factor)


def _admm(
    problem: _Problem, best: Floats, covariance: Floats, tol: float, max_iter: int
) -> tuple[Floats, int, bool]:
    """ADMM in Douglas-Rachford form, extrapolated for as long as its residual shrinks."""
    correlation, plane, lasso, ridge = problem
    is_pair = 1 - np.eye(len(best))
    rho = 1.5 * lasso / max(np.abs(best * is_pair).mean(), 1e-3) + ridge
    state = best + (covariance - correlation) / rho
    trail: deque[tuple[Floats, Floats]] = deque(maxlen=8)
    least_loss, last_size = problem.loss(best)[0], np.inf
    for n_iter in range(1, max_iter + 1):
        for _ in range(_CYCLE):
            sparse = state - np.clip(state, -lasso / rho, lasso / rho) * is_pair
            sparse /= 1 + ridge / rho * is_pair
            variances, axes = shrink_towards(2 * sparse - state, correlation, plane, rho)
            root = plane.embed(axes) * np.sqrt(variances)
            residual = sparse - state + (root @ root.T - correlation) / rho
            size = float(np.linalg.norm(residual))
            if size > last_size and len(trail) > 1:
                state, last_size = trail[-1][0].reshape(state.shape), np.inf
                trail.clear()
                continue
            trail.append(((state + 1.5 * residual).ravel(), residual.ravel()))
            state = extrapolate(*np.array(trail).swapaxes(0, 1)).reshape(state.shape)
            state, last_size = (state + state.T) / 2, size
        loss, factor = problem.loss(sparse)
        if factor is not None and problem.violation(sparse, problem.covariance(factor)) <= tol:
            return sparse, n_iter, True
        if loss < least_loss:
            best, least_loss = sparse, loss
    return best, max_iter, False
