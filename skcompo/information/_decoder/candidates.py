"""Fitting one view in every fold, which gives the held-out scores by which views are selected."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from skcompo._utils.typing import Booleans, Floats, Integers
from skcompo.information._adjustment import Adjustment
from skcompo.information._bound import normalise
from skcompo.information._cells import Cells
from skcompo.information._decoder.design import DesignMatrix, build_design
from skcompo.information._decoder.discriminant import fit_discriminant, likeliest_alpha
from skcompo.information._decoder.logistic import LogisticFit, class_sums, fit_logistic
from skcompo.information._decoder.model import Member, Regression
from skcompo.information._decoder.solver import EXACT_TOLERANCE, NO_PENALTY
from skcompo.information._folds import Folds
from skcompo.information._scoring import (
    TrainingData,
    fit_decoder,
    held_out_scores,
    join_folds,
    score_fold,
)

# Ridge penalties lie on a geometric grid, with this default value and this ratio.
USUAL_ALPHA = 2.0
ALPHA_STEP = 6.0
# A view's first penalty is chosen among these by marginal likelihood. Only cross-validation can
# justify a weaker one.
_FIRST_ALPHAS = USUAL_ALPHA * ALPHA_STEP ** np.arange(0, 5)
# The solver's tolerance when there are folds, in nats per cell. The held-out information is then
# accurate to about three decimal places.
_TOLERANCE = 1e-4
# Views of tracks skip a shorter series: it has no dynamics that the views of columns would miss.
_FEWEST_FRAMES = 8


@dataclass(frozen=True)
class Source:
    """A view, and what it is to read.

    Attributes
    ----------
    name : str
    view : transformer
        Not fitted.
    columns : ndarray of shape (n_columns,) or (n_times, n_markers)
        The positions of its responses.
    is_adjusted : bool
        Whether it reads responses that are adjusted for the side variables, and not those
        variables themselves.
    """

    name: str
    view: Any
    columns: Integers
    is_adjusted: bool = False

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(self.view, "predict_proba")


def list_sources(views: list[tuple[str, Any]], cells: Cells) -> list[Source]:
    """Every way in which these views can read the cells.

    A view of tracks reads each set of markers that share their times. With side variables, every
    view reads adjusted responses, and those with a regression also read the two together.
    """
    in_order = np.concatenate(cells.layout.series())
    grids = [grid for grid in cells.layout.grids() if len(grid) >= _FEWEST_FRAMES]
    sources = []
    for name, view in views:
        reads_tracks = hasattr(view, "__sklearn_tags__") and get_tags(view).input_tags.three_d_array
        sources += [Source(name, view, each) for each in (grids if reads_tracks else [in_order])]
    if not len(cells.side):
        return sources
    adjusted = [replace(source, is_adjusted=True) for source in sources]
    return [source for source in sources if not source.gives_probabilities] + adjusted


class Candidate:
    """A view that gives probabilities itself, and so is scored as any classifier is.

    It is also the base of ``RegressionCandidate``. Selection calls ``screen`` for cheap first
    scores, ``fit_folds`` for exact ones, and ``finish`` if the view is chosen. ``scores``, of shape
    (n_classes, n_tested), holds the log likelihood ratios of each fold's test cells in turn.
    """

    alpha: float | None = None

    def __init__(self, source: Source, cells: Cells, folds: Folds | None) -> None:
        self.source, self.cells, self.folds = source, cells, folds
        self.columns = source.columns
        self.n_iter, self.converged = 0, True
        self.scores: Floats = np.empty((len(cells.classes), 0))

    def screen(self, alpha: float | None) -> bool:
        """Compute ``scores`` as cheaply as possible. Returns False if the view has no features."""
        if self.folds is not None:
            self.scores, _ = held_out_scores(
                self.source.view, self._data(), self.folds, refit=False, task_size=0, n_jobs=1
            )
        return True

    def fit_folds(self, alpha: float) -> "Candidate":
        """The candidate with exact scores at this penalty. Without a regression, it has them."""
        return self

    def finish(self, adjustment: Adjustment | None) -> Member:
        """Fit the view to all the cells."""
        decoder = fit_decoder(self.source.view, self._data(), np.arange(len(self.cells.codes)))
        return Member(
            self.source.columns, self.cells.n_responses, adjustment, None, decoder.classifier
        )

    def _responses(self) -> Floats:
        return self.cells.X.take(self.source.columns, axis=1)

    def _data(self) -> TrainingData:
        take_rows = partial(np.take, self._responses(), axis=0)
        return TrainingData(take_rows, self.cells.codes, self.cells.groups)


class _FoldBatch(NamedTuple):
    """Folds that share one design matrix, and so are solved together.

    That is all the folds, unless the view uses the labels and must be refitted in each.
    ``training`` has shape (n_folds, n_cells), and ``coef`` (n_folds, n_classes, 1 + n_axes).
    """

    design: DesignMatrix
    training: Booleans
    coef: Floats


class RegressionCandidate(Candidate):
    """A view whose features go to a logistic regression with a ridge."""

    alpha: float

    def screen(self, alpha: float | None) -> bool:
        """Score the view by linear discriminant analysis, in place of the logistic regression.

        If ``alpha`` is None, the penalty is chosen by marginal likelihood. Returns False if the
        view has no features.
        """
        self.is_unpenalised = alpha == 0
        everything = np.ones((1, len(self.cells.codes)), dtype=bool)
        design = self._build_design(everything[0])
        if design is None:
            return False
        self.design = design
        chosen = getattr(design.feature_map.view, "columns_", None)
        if chosen is not None and self.source.columns.ndim == 1:
            self.columns = self.source.columns[chosen]
        if alpha is None:
            sums = self._class_sums(design, everything)[0]
            alpha = likeliest_alpha(design.squares, sums, _FIRST_ALPHAS)
        self.alpha = float(alpha)
        if self.folds is None:
            self.batches = [self._start(design, everything)]
            return True
        if _uses_labels(self.source.view):
            self.batches = [
                self._start(
                    self._build_design(training) or design.without_features(), training[None]
                )
                for training in self.folds.training
            ]
        else:
            self.batches = [self._start(design, self.folds.training)]
        self.scores = self._score(self.folds)
        return True

    def fit_folds(self, alpha: float) -> "RegressionCandidate":
        """A copy with the regression fitted at this penalty, warm-started in each fold."""
        fitted = copy(self)
        fitted.alpha = alpha
        fits = [fitted._solve(*batch) for batch in self.batches]
        fitted.batches = [
            batch._replace(coef=fit.coef) for batch, fit in zip(self.batches, fits, strict=True)
        ]
        fitted.converged = all(fit.converged for fit in fits)
        if self.folds is not None:
            fitted.scores = fitted._score(self.folds)
        return fitted

    def finish(self, adjustment: Adjustment | None) -> Member:
        design, everything = self.design, np.ones((1, len(self.cells.codes)), dtype=bool)
        if self.batches[0].design is design:
            start = self.batches[0].coef.mean(axis=0, keepdims=True)
        else:
            start = self._start(design, everything).coef
        (coef,), self.n_iter, converged = self._solve(design, everything, start)
        self.converged &= converged
        slopes = coef[:, 1:] @ design.rotation.T
        regression = Regression(design.feature_map, design.mean, slopes, coef[:, 0])
        return Member(self.source.columns, self.cells.n_responses, adjustment, regression)

    def _build_design(self, training: Booleans) -> DesignMatrix | None:
        """Fit the view to these cells, and apply it to all."""
        cells, responses = self.cells, self._responses()
        view = clone(self.source.view)
        view.fit(responses if training.all() else responses[training], cells.codes[training])
        side = cells.X[:, cells.side[:0] if self.source.is_adjusted else cells.side]
        return build_design(view, responses, side, len(cells.classes), whiten=self.is_unpenalised)

    def _class_sums(self, design: DesignMatrix, training: Booleans) -> Floats:
        return class_sums(design.values, self.cells.codes, len(self.cells.classes), training)

    def _start(self, design: DesignMatrix, training: Booleans) -> _FoldBatch:
        """Starting coefficients for these folds, from discriminant analysis."""
        sums, alpha = self._class_sums(design, training), max(self.alpha, USUAL_ALPHA)
        coef = fit_discriminant(design.values, design.squares, training, sums, alpha)
        return _FoldBatch(design, training, coef)

    def _solve(self, design: DesignMatrix, training: Booleans, start: Floats) -> LogisticFit:
        tol = EXACT_TOLERANCE if self.folds is None else _TOLERANCE
        alpha = self.alpha or NO_PENALTY
        return fit_logistic(design.values, self.cells.codes, alpha, training, start, tol)

    def _score(self, folds: Folds) -> Floats:
        models = [(batch.design.values, coef) for batch in self.batches for coef in batch.coef]
        return join_folds(
            [score_fold(partial(_predict, *model), folds, k) for k, model in enumerate(models)]
        )


def screen_source(
    source: Source, cells: Cells, folds: Folds | None, alpha: float | None
) -> Candidate | None:
    """A view's candidate with its first scores, or None if the view gives no features."""
    candidate = (Candidate if source.gives_probabilities else RegressionCandidate)(
        source, cells, folds
    )
    return candidate if candidate.screen(alpha) else None


def _predict(design: Floats, coef: Floats, rows: Integers) -> Floats:
    logits = coef.astype(design.dtype) @ design.take(rows, axis=1)
    return normalise(logits.astype(np.float64, copy=False))


def _uses_labels(view: Any) -> bool:
    """Whether the view's fit may depend on the labels, so that it must be repeated in each fold.

    True unless the view sets ``uses_labels = False``, or is stateless by scikit-learn's tags.
    """
    needs_fit = get_tags(view).requires_fit if hasattr(view, "__sklearn_tags__") else True
    return bool(getattr(view, "uses_labels", needs_fit))
