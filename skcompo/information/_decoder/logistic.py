"""Multinomial logistic regression with a ridge penalty, for all the folds of a study at once."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from skcompo._utils.typing import Booleans, Floats, Integers
from skcompo.information._chunks import sum_chunks
from skcompo.information._decoder.solver import (
    EXACT_TOLERANCE,
    JITTER,
    MAX_LOG_ODDS,
    STEPS_OF_A_HARD_FIT,
    is_time_to_renew,
    minimise,
)

# The preconditioner has a dense block of the Hessian, for the leading features. It is estimated
# from a sample of this many cells, or of this many per class if that is more.
_HESSIAN_CELLS, _HESSIAN_CELLS_PER_CLASS = 1600, 20
# The block is sized to cost as much as this many L-BFGS steps, within this range of coefficients.
_STEPS_PER_HESSIAN, _EXACT_COEFFICIENTS = 8, (120, 270)
# After ``STEPS_OF_A_HARD_FIT`` steps the block grows to this size, or the fit barely converges.
_EXACT_COEFFICIENTS_IF_HARD = 600


class LogisticFit(NamedTuple):
    """Coefficients of shape (n_folds, n_classes, n_features), and how the solver fared."""

    coef: Floats
    n_iter: int
    converged: bool


def fit_logistic(
    design: Floats,
    codes: Integers,
    alpha: float,
    training: Booleans,
    start: Floats,
    tol: float = EXACT_TOLERANCE,
) -> LogisticFit:
    """Minimise each fold's negative log-likelihood plus ``alpha / 2`` times its squared slopes.

    The solver is L-BFGS, preconditioned by an approximate Hessian.

    Parameters
    ----------
    design : ndarray of shape (n_features, n_cells)
        The first row is 1, for the unpenalised intercepts. The others should be uncorrelated, and
        come in order of variance.
    codes : ndarray of shape (n_cells,)
        Each cell's class, from 0.
    alpha : float
        The penalty, which must be positive.
    training : ndarray of shape (n_folds, n_cells)
        The cells that each fold is fitted to.
    start : ndarray of shape (n_folds, n_classes, n_features)
        A fold must not start from a fit that saw its test cells. Where features outnumber cells,
        the loss is so flat that the solver keeps part of its start.
    tol : float
        The solver stops once it expects the loss to fall by less than this, in nats per cell.
    """
    n_folds, n_classes, _ = start.shape
    make_loss = partial(_FoldLoss, design, codes, alpha, training, n_classes)
    n_entries = len(codes) * (n_classes + len(design))
    minimum = minimise(make_loss, start.reshape(n_folds, -1), n_entries, tol)
    return LogisticFit(
        minimum.points.reshape(start.shape), minimum.n_iter, bool(minimum.converged.all())
    )


def class_sums(design: Floats, codes: Integers, n_classes: int, training: Booleans) -> Floats:
    """The sum of each class's training cells, of shape (n_folds, n_classes, n_features)."""
    classes = np.arange(n_classes)[:, None]

    def terms(chunk: slice) -> list[Floats]:
        members = (codes[chunk] == classes) & training[:, None, chunk]
        return [members.reshape(-1, members.shape[2]).astype(design.dtype) @ design[:, chunk].T]

    (sums,) = sum_chunks(terms, len(codes), len(training) * n_classes)
    return sums.reshape(len(training), n_classes, -1)


class _FoldLoss:
    """The penalised loss of each fold, divided by the number of cells: a ``solver.Loss``.

    The arguments are those of ``fit_logistic``, and ``dtype`` is the precision of the arithmetic on
    cells. ``n_exact`` is the number of leading features in the dense block of the Hessian.
    """

    def __init__(
        self,
        design: Floats,
        codes: Integers,
        alpha: float,
        training: Booleans,
        n_classes: int,
        dtype: Any,
    ) -> None:
        self.design = design = design.astype(dtype, copy=False)
        self.alpha, self.n_classes, self.training = alpha, n_classes, training.astype(dtype)
        self.sums = class_sums(design, codes, n_classes, training)
        self.penalty = np.full(len(design), float(alpha))
        self.penalty[0] = 0
        self.n_steps = 0

        sample = design
        n_wanted = max(_HESSIAN_CELLS, _HESSIAN_CELLS_PER_CLASS * n_classes)
        if len(codes) > n_wanted:
            # Multiples of the golden ratio, modulo 1, spread evenly without a period. A fixed
            # stride could miss classes whose cells come in a repeating pattern.
            fractions = np.arange(n_wanted) * ((5**0.5 - 1) / 2) % 1
            sample = design.take(np.sort((fractions * len(codes)).astype(int)), axis=1)
        self.sample = sample
        self.cells_per_sample = training.sum() / len(training) / sample.shape[1]
        # A dense block of k coefficients costs about k² operations for each sampled cell.
        step_cost = training.size * n_classes * (2 * len(design) + 100)
        affordable = np.sqrt(_STEPS_PER_HESSIAN * step_cost / sample.shape[1])
        self._size_hessian(int(np.clip(affordable, *_EXACT_COEFFICIENTS)))

    def evaluate(self, points: Floats, folds: Integers) -> tuple[Floats, Floats]:
        """The losses and gradients of these folds, at flattened coefficients."""
        n_features, n_cells = self.design.shape
        rounded = points.astype(self.design.dtype).reshape(-1, n_features)

        def terms(chunk: slice) -> list[Floats]:
            design, training = self.design[:, chunk], self.training[folds, chunk]
            odds = (rounded @ design).reshape(len(folds), self.n_classes, -1)
            top = odds.max(axis=1)
            odds -= top[:, None]
            np.exp(odds.clip(-MAX_LOG_ODDS, 0, out=odds), out=odds)
            total = odds.sum(axis=1)
            odds *= (training / total)[:, None]
            log_normalisers = ((np.log(total) + top) * training).sum(axis=1, dtype=np.float64)
            return [log_normalisers, (design @ odds.reshape(len(rounded), -1).T).T]

        losses, expected_sums = sum_chunks(terms, n_cells, len(rounded))
        coef = self.last_coef = rounded.astype(np.float64).reshape(len(folds), -1, n_features)
        sums, shrinkage = self.sums[folds], self.penalty * coef
        losses += ((shrinkage / 2 - sums) * coef).sum(axis=(1, 2))
        gradients = expected_sums.reshape(coef.shape) - sums + shrinkage
        return losses / n_cells, gradients.reshape(len(folds), -1) / n_cells

    def update_preconditioner(self, folds: Integers, moved: Booleans) -> None:
        """Called after each step. All folds share one Hessian, taken at their mean coefficients."""
        if moved.any():
            if self.n_steps == STEPS_OF_A_HARD_FIT:
                self._size_hessian(_EXACT_COEFFICIENTS_IF_HARD)
            if is_time_to_renew(self.n_steps):
                self._factorise(self.last_coef[moved].mean(axis=0))
            self.n_steps += 1

    def precondition(self, vectors: Floats, folds: Integers) -> Floats:
        """Multiply by the inverse of the approximate Hessian.

        For the leading features that is the Hessian itself. For each of the others it is the
        Hessian of the intercepts times the feature's variance, plus the penalty.
        """
        m, n_exact = self.n_classes, self.n_exact
        vectors = vectors.reshape(len(folds), m, -1) * self.design.shape[1]
        leading = lapack.dpotrs(self.factor, vectors[..., :n_exact].reshape(len(folds), -1).T)[0].T
        if not len(self.variances):
            return np.asarray(leading)
        rest = self.class_axes @ (self.class_axes.T @ vectors[..., n_exact:] / self.curvatures)
        joined = np.concatenate([leading.reshape(len(folds), m, n_exact), rest], axis=2)
        return joined.reshape(len(folds), -1)

    def _size_hessian(self, n_coefficients: int) -> None:
        self.n_exact = min(len(self.design), max(n_coefficients // self.n_classes, 1))
        self.variances = np.mean(self.sample[self.n_exact :] ** 2, axis=1)

    def _factorise(self, coef: Floats) -> None:
        """Compute and factorise the approximate Hessian at ``coef`` (n_classes, n_features)."""
        m, n_exact, sample = self.n_classes, self.n_exact, self.sample
        odds = coef.astype(sample.dtype) @ sample
        odds = np.exp((odds - odds.max(axis=0)).clip(-MAX_LOG_ODDS, 0))
        posteriors = odds / odds.sum(axis=0)

        def terms(chunk: slice) -> list[Floats]:
            products = posteriors[:, None, chunk] * sample[:n_exact, chunk]
            products = products.reshape(m * n_exact, -1)
            return [products @ products.T]

        (products,) = sum_chunks(terms, sample.shape[1], m * n_exact // 2)
        hessian = (-self.cells_per_sample * products).reshape(m, n_exact, m, n_exact)
        # Each row of blocks sums to 0. Using that avoids the cancellation in p - p * p.
        classes, features = np.arange(m), np.arange(n_exact)
        hessian[classes, :, classes] = 0
        hessian[classes, :, classes] = -hessian.sum(axis=2)
        if len(self.variances):
            values, self.class_axes = np.linalg.eigh(hessian[:, 0, :, 0])
            values[0] = values.mean()  # It is 0, for the direction that is described below.
            self.curvatures = np.abs(values)[:, None] * self.variances + self.alpha
        # Adding one number to every class's coefficient changes no posterior. Give that direction
        # an ordinary curvature, or rounding errors would send the solver far along it.
        hessian[:, features, :, features] += np.einsum("ajaj->j", hessian)[:, None, None] / m**2
        hessian = hessian.reshape(m * n_exact, -1)
        diagonal = np.diag_indices(len(hessian))
        hessian[diagonal] = hessian[diagonal] * (1 + JITTER) + np.tile(self.penalty[:n_exact], m)
        self.factor, failed = lapack.dpotrf(hessian)
        if failed:
            self.factor = np.diag(np.sqrt(hessian[diagonal]))
