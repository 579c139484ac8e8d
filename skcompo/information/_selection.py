"""Choosing the default classifier's features and penalty by the information that they reveal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from scipy.special import chdtri

from skcompo._dispatch import run_if_worthwhile
from skcompo._typing import Floats, Integers
from skcompo.information._bound import (
    PRIOR_SHARE,
    Calibration,
    Evidence,
    calibrate,
    log_ratios,
    normalise,
)
from skcompo.information._features import BASES, Features, fit_features, marginal_features
from skcompo.information._folds import Fold
from skcompo.information._logistic import LogisticFit, fit_logistic

# Stands in for no penalty: on whitened features it only keeps separable classes finite.
NO_PENALTY = 1e-6

USUAL_ALPHA = 2.0

_ALPHAS = tuple(USUAL_ALPHA * 6.0**k for k in range(-5, 5))
# In nats a cell. Candidates are compared roughly, and the winner's folds are then finished, so
# that nothing remains of their start from a fit that saw the test cells.
_SEARCH_TOLERANCE = 3e-6
_FINAL_TOLERANCE = 1e-8
_MAX_SPLINE_COLUMNS = 500
_COSTLY_SECONDS = 0.008
_WORTHWHILE = 3e-4  # Nats that a step along the path, or a richer basis, must gain.
_MAX_SELECTION_CELLS = 100_000
_SECONDS_PER_ENTRY = 3e-9  # Of one fit, roughly, for each entry of the design and each class.
_CHUNK = 65_536


@dataclass(frozen=True)
class LogisticModel:
    """Multinomial logistic regression on fitted features."""

    features: Features
    fit: LogisticFit
    basis: str
    alpha: float
    # From held-out cells, if there were any. Only a classifier that stands alone applies it.
    calibration: Calibration | None = None

    def probabilities(self, X: Floats) -> Floats:
        """Shape (n_classes, n_cells)."""
        chunks = (X[start : start + _CHUNK] for start in range(0, len(X), _CHUNK))
        logits = [self.fit.coef.T @ self.features.transform(chunk) for chunk in chunks]
        return normalise(np.hstack(logits))


@dataclass(frozen=True)
class Problem:
    """A numeric table, the positions of its side variables, and its classes coded from 0."""

    X: Floats
    side: Integers
    codes: Integers
    n_classes: int

    @property
    def responses(self) -> Integers:
        return np.delete(np.arange(self.X.shape[1]), self.side)


@dataclass(frozen=True)
class Search:
    """The bases to choose among, and their penalty, or None to choose that too."""

    bases: tuple[str, ...] = BASES
    alpha: float | None = None


@dataclass(frozen=True)
class Trial:
    """A model fitted to all cells, with the log ratios of each fold's test cells in turn."""

    model: LogisticModel
    scores: Floats
    information: float
    fits: tuple[LogisticFit, ...]  # To all cells, and then to each fold.

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.fits)


def fit_model(problem: Problem, basis: str, alpha: float) -> tuple[LogisticModel, Floats]:
    """One fit to all cells, and its design."""
    features, design = fit_features(
        problem.X, problem.responses, problem.side, basis, whiten=alpha == 0
    )
    fit = fit_logistic(design, problem.codes, problem.n_classes, alpha or NO_PENALTY)
    return LogisticModel(features, fit, basis, alpha), design


def select_model(
    problem: Problem, folds: Sequence[Fold], search: Search, *, seed: int, n_jobs: int | None
) -> Trial:
    """The model that reveals most about the test cells of these folds."""
    if len(problem.codes) > 1.5 * _MAX_SELECTION_CELLS and (part := _thin(problem, folds, seed)):
        path, pilot = _choose(*part, search, n_jobs)
        columns = None if path.columns is None else _screen(problem, folds)
        path = _Path(problem, folds, path.basis, columns, path.whiten, n_jobs)
        return path.try_alpha(pilot.model.alpha, None, _FINAL_TOLERANCE)
    path, best = _choose(problem, folds, search, n_jobs)
    return path.try_alpha(best.model.alpha, best, _FINAL_TOLERANCE)


def _choose(
    problem: Problem, folds: Sequence[Fold], search: Search, n_jobs: int | None
) -> tuple["_Path", Trial]:
    """The best path, and its best fit to a rough tolerance."""
    best: tuple[_Path, Trial] | None = None
    alpha = USUAL_ALPHA if search.alpha is None else search.alpha
    for basis, columns in _candidates(problem, folds, search.bases):
        path = _Path(problem, folds, basis, columns, search.alpha == 0, n_jobs)
        trial = path.try_alpha(USUAL_ALPHA if columns and search.alpha is None else alpha, None)
        if search.alpha is None and (best is None or not path.is_costly):
            trial = path.climb(trial)
            alpha = max(trial.model.alpha, USUAL_ALPHA) if best is None else alpha
        if best is None or trial.information > best[1].information + _WORTHWHILE:
            best = path, trial
    assert best is not None
    path, trial = best
    # A costly path is walked only once it has won from its starting point.
    return path, path.climb(trial) if search.alpha is None and not path.is_climbed else trial


def _candidates(
    problem: Problem, folds: Sequence[Fold], bases: tuple[str, ...]
) -> list[tuple[str, list[Integers] | None]]:
    """Each basis on all the responses and, if that halves them, on those that pass a screen."""
    n_responses = len(problem.responses)
    if len(bases) == 1:
        return [(bases[0], None)]
    column_sets: list[tuple[int, list[Integers] | None]] = [(n_responses, None)]
    if n_responses > 1 and len((screened := _screen(problem, folds))[0]) <= n_responses / 2:
        column_sets.append((len(screened[0]), screened))
    return [
        (basis, columns)
        for (n_columns, columns), basis in product(column_sets, bases)
        if (basis == "linear" or n_columns <= _MAX_SPLINE_COLUMNS)
        and (basis != "quadratic" or n_columns > 1)
    ]


@dataclass
class _Path:
    """Fits of one basis to all cells and to each fold, each started from a neighbouring fit."""

    problem: Problem
    folds: Sequence[Fold]
    basis: str
    columns: list[Integers] | None  # For all cells and then for each fold, if screened.
    whiten: bool
    n_jobs: int | None
    designs: dict[bytes, tuple[Features, Floats]] = field(default_factory=dict)
    is_climbed: bool = False

    @property
    def is_costly(self) -> bool:
        return self._seconds_per_fit() > _COSTLY_SECONDS

    def climb(self, start: Trial) -> Trial:
        """Walk along the penalties for as long as that reveals more."""
        self.is_climbed = True
        best, first = start, _ALPHAS.index(start.model.alpha)
        for steps in (_ALPHAS[first + 1 :], _ALPHAS[:first][::-1]):
            for alpha in steps:
                trial = self.try_alpha(alpha, best)
                gain = trial.information - best.information
                best = trial if gain > 0 else best
                if gain < _WORTHWHILE:
                    break
            if best.information > start.information + _WORTHWHILE:
                break
        return best

    def try_alpha(self, alpha: float, near: Trial | None, tol: float = _SEARCH_TOLERANCE) -> Trial:
        codes, m = self.problem.codes, self.problem.n_classes
        penalty = alpha or NO_PENALTY
        features, design = self._design(0)
        start = near.fits[0] if near else None
        if near and near.model.alpha != alpha:  # Its Hessian holds the other penalty.
            start = LogisticFit(near.fits[0].coef)
        whole = fit_logistic(design, codes, m, penalty, start=start, tol=tol)
        tasks = []
        for k, fold in enumerate(self.folds, 1):
            own_design = self._design(k)[1]
            if own_design is not design:
                start = LogisticFit(near.fits[k].coef) if near else None
            elif near:  # The fold will differ from the whole much as it did there.
                start = replace(whole, coef=whole.coef + near.fits[k].coef - near.fits[0].coef)
            else:
                start = whole
            tasks.append((own_design, codes, m, penalty, fold, start, tol))
        results = run_if_worthwhile(_fit_fold, tasks, self._seconds_per_fit(), n_jobs=self.n_jobs)
        fits, scores = zip(*results, strict=True)
        pooled = np.hstack(scores)
        evidence = Evidence.gather(pooled, codes[np.concatenate([test for _, test in self.folds])])
        fit = LogisticFit(whole.coef, n_iter=whole.n_iter, converged=whole.converged)
        uniform = calibrate(evidence, np.full(m, 1 / m), tol=1e-5)
        model = LogisticModel(features, fit, self.basis, alpha, uniform)
        return Trial(model, pooled, uniform.value, (whole, *fits))

    def _seconds_per_fit(self) -> float:
        return self._design(0)[1].size * self.problem.n_classes * _SECONDS_PER_ENTRY

    def _design(self, k: int) -> tuple[Features, Floats]:
        problem = self.problem
        columns = problem.responses if self.columns is None else self.columns[k]
        key = columns.tobytes()
        if key not in self.designs:
            self.designs[key] = fit_features(
                problem.X, columns, problem.side, self.basis, whiten=self.whiten
            )
        return self.designs[key]


def _fit_fold(
    design: Floats,
    codes: Integers,
    m: int,
    alpha: float,
    fold: Fold,
    start: LogisticFit | None,
    tol: float,
) -> tuple[LogisticFit, Floats]:
    train, test = fold
    fit = fit_logistic(design, codes, m, alpha, used=train, start=start, tol=tol)
    probabilities = normalise(fit.coef.T @ design.take(test, axis=1))
    scores = log_ratios(probabilities, np.bincount(codes[train]) / train.sum(), PRIOR_SHARE)
    return LogisticFit(fit.coef, converged=fit.converged), scores


def _screen(problem: Problem, folds: Sequence[Fold]) -> list[Integers]:
    """The columns that differ between classes on their own: in all cells, then in each fold.

    A fold chooses from its training cells alone. The best column is always kept.
    """
    responses, m = problem.responses, problem.n_classes
    masks = [np.ones(len(problem.codes), dtype=bool), *(train for train, _ in folds)]
    members = np.concatenate([(problem.codes == np.arange(m)[:, None]) & mask for mask in masks])
    counts = members.sum(axis=1).reshape(len(masks), m)
    statistics = np.empty((len(responses), len(masks)))
    width = max(2_000_000 // len(problem.codes), 1)
    for start in range(0, len(responses), width):
        waves = marginal_features(problem.X, responses[start : start + width])
        means = (waves @ members.T).reshape(*waves.shape[:2], len(masks), m) / counts
        means -= ((means * counts).sum(axis=3) / counts.sum(axis=1))[..., None]
        between = (means**2 * counts).sum(axis=3) / (waves.var(axis=2)[..., None] + 1e-12)
        statistics[start : start + width] = between.sum(axis=0)
    # The waves of one column are correlated, so this is a threshold and not a formal test.
    threshold = chdtri(3 * (m - 1), 0.002 / len(responses))
    return [responses[column >= min(threshold, column.max())] for column in statistics.T]


def _thin(problem: Problem, folds: Sequence[Fold], seed: int) -> tuple[Problem, list[Fold]] | None:
    """A random part of the cells, in the same folds. None if a fold would then lack a class."""
    chance = _MAX_SELECTION_CELLS / problem.n_classes / np.bincount(problem.codes)
    kept = np.random.default_rng(seed).random(len(problem.codes)) < chance[problem.codes]
    position = np.cumsum(kept) - 1
    thinned = replace(problem, X=problem.X[kept], codes=problem.codes[kept])
    folds = [(train[kept], position[test[kept[test]]]) for train, test in folds]
    tested = np.concatenate([test for _, test in folds])
    for rows in (tested, *(train for train, _ in folds)):
        if not np.bincount(thinned.codes[rows], minlength=problem.n_classes).all():
            return None
    return thinned, list(folds)
