"""The penalised Gaussian precision on a hyperplane, which gives both densities their network.

In standard units, minimise ``(tr(R Θ) - log det Θ) / 2`` plus the elastic net on the entries above
the diagonal, where the determinant is that of Θ restricted to the plane of constant sum.
"""

from typing import NamedTuple

import numpy as np

from skcompo._simplex.lasso import sweep_rows
from skcompo._simplex.lbfgs import minimize_rows
from skcompo._simplex.linalg import (
    Hyperplane,
    cholesky,
    invert_triangle,
    log_determinant,
    solve_factored,
)
from skcompo._simplex.scatter import Scatter
from skcompo._typing import Booleans, Floats, Integers

# Sweeps of coordinate descent between extrapolations.
_CYCLE = 5


class Precision(NamedTuple):
    """A Gaussian on the plane: deviations are ``root @ z``, and z is ``whitener @ deviations``."""

    root: Floats
    whitener: Floats
    log_volume: float  # Of the unit cube of z, measured on the first N - 1 parts.
    couplings: Floats
    n_iter: int
    converged: bool


def has_couplings(n_parts: int) -> bool:
    """With three parts or fewer, the fields and self terms can absorb every pair."""
    return n_parts > 3


def fit_precision(
    scatter: Scatter, alpha: float, l1_ratio: float, tol: float, max_iter: int
) -> Precision:
    # Descent goes row by row; a canonical order keeps its result free of the columns' order.
    order = np.lexsort((scatter.mean, scatter.sd))
    back, sd = np.argsort(order), scatter.sd[order]
    plane, correlation = Hyperplane(sd), scatter.correlation()[order][:, order]
    if not has_couplings(len(sd)):
        alpha = 0.0
    if alpha and l1_ratio:
        descent = _Descent(correlation, plane, alpha * l1_ratio, alpha * (1 - l1_ratio))
        precision, n_iter, converged = descent.solve(tol, max_iter)
        variances, axes = np.linalg.eigh(plane.restrict(precision))
        variances = 1 / variances
    else:
        variances, axes, n_iter, converged = _solve_ridge(correlation, plane, alpha, tol, max_iter)
    axes, spreads = plane.embed(axes), np.sqrt(variances)
    if alpha and l1_ratio:
        couplings = np.diag(np.diag(precision)) - precision + 0.0
    else:
        couplings = _least_couplings((axes / variances) @ axes.T, plane.normal)
    return Precision(
        (axes * spreads * sd[:, None])[back],
        (axes / spreads / sd[:, None])[back].T,
        float(np.log(spreads).sum() + np.log(sd).sum() - np.log(np.linalg.norm(sd))),
        couplings[back][:, back],
        n_iter,
        converged,
    )


def couplings_of(stiffness: Floats, sd: Floats) -> Floats:
    """The unit-free network of a quadratic form, in the gauge where it is smallest."""
    return _least_couplings(stiffness * np.outer(sd, sd), sd / np.linalg.norm(sd))


def _least_couplings(precision: Floats, normal: Floats) -> Floats:
    """Minus the off-diagonal entries, less the multiple of ``n u' + u n'`` that fits them best."""
    if not has_couplings(len(normal)):
        return np.zeros_like(precision)
    couplings = np.diag(np.diag(precision)) - (precision + precision.T) / 2
    # The constant settles u where two parts are so much wider than the rest that it is moot.
    gram = np.outer(normal, normal) + np.diag(1 - 2 * normal**2 + 1e-10)
    factor = cholesky(gram)
    assert factor is not None
    gauge = np.outer(normal, solve_factored(factor, couplings @ normal))
    couplings -= gauge + gauge.T
    np.fill_diagonal(couplings, 0)
    return couplings


def _solve_ridge(
    correlation: Floats, plane: Hyperplane, alpha: float, tol: float, max_iter: int
) -> tuple[Floats, Floats, int, bool]:
    """The eigenvalues and eigenvectors of the ridge covariance; iterations; convergence."""
    if not alpha:
        variances, axes = np.linalg.eigh(plane.restrict(correlation))
        return np.maximum(variances, 1e-15), axes, 1, True
    ridge = _Ridge(correlation, plane, alpha)
    start = np.ones((1, len(correlation)))
    minimum = minimize_rows(ridge.evaluate, ridge.accept, ridge.precondition, start, tol, max_iter)
    return ridge.variances, ridge.axes, minimum.n_iter, bool(minimum.converged[0])


class _Ridge:
    """The ridge loss as a function of the diagonal that the penalty shrinks towards.

    For a given diagonal one eigendecomposition solves the rest, so only N unknowns remain.
    """

    def __init__(self, correlation: Floats, plane: Hyperplane, alpha: float) -> None:
        self.correlation, self.plane, self.alpha = correlation, plane, alpha
        self.variances: Floats
        self.axes: Floats

    def evaluate(self, diagonal: Floats, rows: Integers) -> tuple[Floats, Floats]:
        alpha = self.alpha
        values, axes = np.linalg.eigh(
            self.plane.restrict(self.correlation - np.diag(alpha * diagonal[0]))
        )
        # The positive root of v² - value v = alpha, in the form that does not cancel.
        larger = (np.abs(values) + np.sqrt(values**2 + 4 * alpha)) / 2
        variances = np.where(values > 0, larger, alpha / larger)
        embedded = self.plane.embed(axes)
        root = embedded * np.sqrt(variances)
        misfit = root @ root.T - self.correlation
        self._trial = variances, axes, embedded
        # tr(R Θ), with Θ written as the diagonal plus misfit / alpha, would lose more digits.
        trace = len(variances) - np.vdot(misfit @ (embedded / variances), embedded)
        loss = trace + np.log(variances).sum() + np.vdot(misfit, misfit) / (2 * alpha)
        return np.array([loss]), -np.diag(misfit)[None]

    def accept(self, rows: Integers, moved: Booleans) -> None:
        if moved[0]:
            self.variances, self.axes, embedded = self._trial
            # The Hessian has this form exactly as alpha tends to 0 or to infinity.
            root = embedded * (1 / self.alpha + 1 / self.variances**2) ** -0.25
            hessian = (root @ root.T) ** 2
            self._factor = cholesky(hessian + np.diag(1e-8 * np.diag(hessian)))

    def precondition(self, vectors: Floats, rows: Integers) -> Floats:
        assert self._factor is not None
        return solve_factored(self._factor, vectors[0])[None]


class _Descent:
    """Row-wise coordinate descent under an L1 penalty, with Anderson extrapolation."""

    def __init__(self, correlation: Floats, plane: Hyperplane, lasso: float, ridge: float) -> None:
        self.correlation, self.plane = np.ascontiguousarray(correlation), plane
        self.lasso, self.ridge = lasso, ridge

    def solve(self, tol: float, max_iter: int) -> tuple[Floats, int, bool]:
        precision = np.eye(len(self.correlation))
        covariance = precision - np.outer(self.plane.normal, self.plane.normal)
        for n_iter in range(1, max_iter + 1):
            iterates = []
            for _ in range(_CYCLE):
                sweep_rows(precision, covariance, self.correlation, self.lasso, self.ridge)
                iterates.append(precision.copy())
                if self._violation(precision, covariance) <= tol:
                    return precision, n_iter, True
            precision, covariance = self._extrapolate(iterates)
        return precision, max_iter, False

    def _violation(self, precision: Floats, covariance: Floats) -> float:
        """The largest error in the optimality conditions, on the scale of a correlation."""
        misfit = covariance - self.correlation
        excess = misfit - self.ridge * precision - self.lasso * np.sign(precision)
        excess = np.abs(excess) - self.lasso * (precision == 0)
        np.fill_diagonal(excess, np.abs(np.diag(misfit)))
        return float(excess.max())

    def _extrapolate(self, iterates: list[Floats]) -> tuple[Floats, Floats]:
        """The better of the last iterate and its extrapolation, with a fresh inverse."""
        precision = iterates[-1]
        support = np.nonzero(np.triu(precision))
        path = np.array([iterate[support] for iterate in iterates])
        steps = np.diff(path, axis=0)
        gram = steps @ steps.T
        gram += (1e-12 * np.trace(gram) + 1e-300) * np.eye(len(gram))
        mixture = np.linalg.solve(gram / np.trace(gram), np.ones(len(gram)))
        leap = mixture @ path[1:] / mixture.sum() - path[-1]
        loss, factor = self._loss(precision)
        for length in (1.0, 0.3, 0.1):
            entries, candidate = path[-1] + length * leap, np.zeros_like(precision)
            crossed = (entries * path[-1] < 0) & (support[0] != support[1])
            candidate[support] = candidate[support[::-1]] = np.where(crossed, 0, entries)
            new_loss, new_factor = self._loss(candidate)
            if new_loss <= loss + 1e-13 * abs(loss):
                precision, factor = candidate, new_factor
                break
        assert factor is not None
        root = self.plane.embed(invert_triangle(factor).T)
        return precision, root @ root.T

    def _loss(self, precision: Floats) -> tuple[float, Floats | None]:
        factor = cholesky(self.plane.restrict(precision))
        if factor is None:
            return np.inf, None
        pairs = precision - np.diag(np.diag(precision))
        penalty = self.lasso * np.abs(pairs).sum() + self.ridge / 2 * np.vdot(pairs, pairs)
        return np.vdot(self.correlation, precision) - log_determinant(factor) + penalty, factor
