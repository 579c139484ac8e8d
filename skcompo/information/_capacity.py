"""The estimator of channel capacity."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skcompo._utils.blas import one_blas_thread
from skcompo._utils.extras import import_extra
from skcompo._utils.fitting import all_or_nothing
from skcompo._utils.labels import find_label, show_label
from skcompo._utils.rows import read_labels, read_weights
from skcompo._utils.storage import Stored
from skcompo._utils.typing import Floats, Integers, Seed, Table
from skcompo.information._bound import BITS_PER_NAT, ScoredCells, evaluate
from skcompo.information._cells import Cells, response_frame
from skcompo.information._decoded import (
    confusion_counts,
    fractional_response,
    posteriors_by_row,
)
from skcompo.information._gaps import usable_rows, warn_if_dropped
from skcompo.information._layout import flatten_tracks, read_table
from skcompo.information._scoring import offers_folds
from skcompo.information._study import (
    estimate_capacity,
    fill_gaps,
    read_study,
    wants_frame,
    warn_if_untested,
    warn_unless_converged,
)

_SEARCH_ADVICE = (
    "In a search or cross-validation, scikit-learn takes fractional doses for a continuous target "
    "and splits without shuffling: pass cv=KFold(5, shuffle=True, random_state=0) to the search, "
    "or give the doses as text, which it stratifies."
)


class ChannelCapacity(Stored, ClassifierMixin, BaseEstimator):
    """How many bits a response can carry about a stimulus, measured with a classifier.

    The default method scores the classifier on cells that it has not seen. Up to sampling error
    the result is then a lower bound, whatever the classifier, and a better one gives a higher
    bound.

    Parameters
    ----------
    estimator : classifier or None, default=None
        Any classifier or pipeline with ``predict_proba`` or ``decision_function``. None means
        :class:`~skcompo.information.ResponseClassifier`, or for ``method="slemi"`` logistic
        regression with no penalty. Its unset seeds, and those of its splitters, are taken from
        ``random_state``. Its ``class_weight`` may be keyed by label. It must not be frozen.
    method : {"heldout", "slemi"}, default="heldout"
        ``"slemi"`` is the recipe of Jetka et al. (2019), which scores the training cells and so
        overstates. With ``max_iter=100, tol=0`` it gives the digits of their R package.
    cv : int, splitter or list of (train, test), default=5
        The folds of ``"heldout"``. A number means shuffled, stratified folds that keep groups
        whole, and is lowered to the fewest cells or groups that an input has.
    input_distribution : mapping, array-like or None, default=None
        Weights of the inputs, by label or in the order of ``classes_``, for
        ``mutual_information_``, ``score`` and the predictions. None means equal weights.
    side_variables : column, list of columns or None, default=None
        Names or positions of columns of X to condition on. Text and categoricals are
        categories. So are whole numbers and dates, unless they have over 100 distinct values, or
        over 20 with some of them rare. They are then read as a quantity.
    side_estimator : classifier or None, default=None
        Predicts the input from the side variables alone, so that this can be discounted. None
        means a random forest, whose probabilities are recalibrated like those of any other, or for
        ``method="slemi"`` logistic regression with no penalty.
    nan_policy : {"omit", "interpolate", "raise", "pass"}, default="omit"
        What to do about NaN and inf. ``"omit"`` drops such cells, with a warning.
        ``"interpolate"`` fills each marker's gaps along time. If the gaps differ between inputs,
        it first hides further frames until they do not. ``"raise"`` refuses gaps, and ``"pass"``
        gives them to the classifier, which may then read the input from them.
    tol : float, default=1e-7
        The search for the best input distribution stops at a gain under this many bits.
    max_iter : int, default=10000
        The most steps of that search.
    n_jobs : int or None, default=None
        The number of cores to use. It does not change the result.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the folds, of the classifier and of the choice of input distribution.
    verbose : int, default=0
        If positive, show progress bars over the views or the folds.

    Attributes
    ----------
    capacity_, capacity_se_ : float
        The information under the best input distribution, and its standard error, in bits.
    optimal_input_distribution_ : ndarray of shape (n_inputs,)
        That distribution. Inputs that look alike can trade weight at almost no cost.
    mutual_information_, mutual_information_se_ : float
        The information under ``input_distribution``, and its standard error, in bits.
    pcd_ : ndarray of shape (n_inputs, n_inputs)
        The probability of correctly discriminating each pair of inputs; NaN on the diagonal,
        and for a pair that was never applied at the same values of the side variables.
    confusion_matrix_ : ndarray of shape (n_inputs, n_inputs)
        Counts of the scored cells, by true input (rows) and decoded input (columns).
    held_out_proba_ : ndarray of shape (n_rows, n_inputs) or None
        For each row of X, the probability of each input under ``input_distribution``, from a
        classifier that had not seen that cell. It is NaN for a row that was dropped, is a copy or
        was never tested. It is None for ``method="slemi"``, which holds nothing out.
    fractional_response_ : ndarray of shape (n_inputs,)
        The fractional response curve of Nienaltowski et al. (2021). It is 1 at the lowest dose,
        and rises at each dose by the share of cells that respond as at no lower dose.
    typical_shares_ : ndarray of shape (n_inputs, n_inputs)
        Of the cells given each input (rows), the share whose response is most typical of each
        input (columns).
    classes_ : ndarray of shape (n_inputs,)
        The labels as :func:`numpy.unique` sorts them. Every array follows this order.
    dose_order_ : ndarray of shape (n_inputs,)
        The positions that put ``classes_`` in natural order, for display.
    n_cells_, n_dropped_ : ndarray of shape (n_inputs,)
        The cells used, and those dropped for their gaps. Copies of a cell count once.
    estimator_ : classifier
        Fitted to all cells. One that you supplied has positions in ``classes_`` as its labels.
        If the responses had to be adjusted for side variables of whole groups, this is a pipeline
        of a :class:`~skcompo.information.SideAdjuster` and your classifier.
    n_iter_ : int
        Steps of the search for the best input distribution.

    References
    ----------
    Jetka, Nienaltowski, Winarski, Błoński and Komorowski (2019). Information-theoretic analysis of
    multivariate single-cell signaling responses. PLoS Computational Biology 15, e1007132.

    Nienaltowski et al. (2021). Fractional response analysis reveals logarithmic cytokine responses
    in cellular populations. Nature Communications 12.

    Examples
    --------
    >>> from skcompo.datasets import make_dose_response
    >>> study = make_dose_response(500, family="variance", random_state=0)
    >>> model = ChannelCapacity().fit(study.data, study.target)
    >>> round(model.capacity_, 1), round(study.capacity, 1)
    (0.6, 0.6)
    """

    __module__ = "skcompo"

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        method: str = "heldout",
        cv: Any = 5,
        input_distribution: Any = None,
        side_variables: Any = None,
        side_estimator: Any = None,
        nan_policy: str = "omit",
        tol: float = 1e-7,
        max_iter: int = 10_000,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.cv = cv
        self.input_distribution = input_distribution
        self.side_variables = side_variables
        self.side_estimator = side_estimator
        self.nan_policy = nan_policy
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Table, y: Any, groups: Any = None) -> Self:
        """Measure the information.

        Parameters
        ----------
        X : table of shape (n_cells, n_columns), or array of shape (n_cells, n_times, n_markers)
            The responses, and any side variables. Column labels may give the times, as in 0, 5,
            10 or "t0", "t5", "t10", or both marker and time, as in a MultiIndex.
        y : array-like of shape (n_cells,)
            The stimulus: numbers, text or a categorical.
        groups : array-like of shape (n_cells,) or (n_cells, n_labels), optional
            Wells, fields or replicates. Each stays within one fold, and counts as one
            observation in the standard errors. With several columns, such as plate and well,
            each combination is a group.
        """
        with all_or_nothing(self), one_blas_thread():
            study = read_study(self, X, y, groups)
            cells = study.complete_cells()
            estimate = estimate_capacity(study.params, cells, refit=True)
            decoding = estimate.decoding
            warn_unless_converged(estimate.converged, study.params)
            warn_if_untested(decoding.untested_shares, cells.classes)
            assert decoding.decoder is not None and estimate.pcd is not None
            self._layout, self._calibration = cells.layout, estimate.given
            self._decoder, self._conditioning = decoding.decoder, decoding.conditioning
            self.classes_ = cells.classes
            self.dose_order_ = study.dose_order
            self.n_cells_ = cells.counts
            self.n_dropped_ = study.cells.counts - cells.counts
            self.capacity_ = estimate.capacity
            self.capacity_se_ = estimate.capacity_se
            self.optimal_input_distribution_ = estimate.optimal_distribution
            self.mutual_information_ = estimate.information
            self.mutual_information_se_ = estimate.information_se
            self.pcd_ = estimate.pcd
            self.n_iter_ = estimate.n_iter
            self.confusion_matrix_ = confusion_counts(decoding.cells, estimate.given)
            self.fractional_response_, self.typical_shares_ = fractional_response(
                decoding.cells, estimate.uniform, study.dose_order
            )
            self.held_out_proba_ = None
            if self.method == "heldout":
                self.held_out_proba_ = posteriors_by_row(
                    decoding.cells, estimate.given, cells.rows[decoding.rows], study.n_rows
                )
            self.estimator_ = decoding.decoder.classifier
            if offers_folds(self.estimator_):
                self.estimator_.classes_ = cells.classes
        return self

    def predict_proba(self, X: Table) -> Floats:
        """The probability of each input under ``input_distribution``: (n_cells, n_inputs).

        A row omitted for its gaps gets that distribution itself.
        """
        cells = self._read(X)
        rows = np.flatnonzero(usable_rows(cells.X, self._layout, self.nan_policy))
        probabilities = np.tile(self._calibration.distribution, (len(cells.X), 1))
        if len(rows):
            scores, _ = self._scores(cells.take(rows))
            probabilities[rows] = np.exp(self._calibration.log_posterior(scores)).T
        return probabilities

    def predict(self, X: Table) -> NDArray[Any]:
        """The most probable input of each cell."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        """The bound on mutual information, in bits, that the fitted model gives on these cells.

        Nothing is tuned to them, so it can be negative. Higher is better. ``sample_weight``
        weighs cells against others of their own input.
        """
        cells, table = self._read(X), flatten_tracks(X)[0]
        cells = replace(cells, codes=self._codes(y, table))
        weights = read_weights(sample_weight, table)
        weights = np.ones(len(cells.X)) if weights is None else weights
        is_usable = usable_rows(cells.X, self._layout, self.nan_policy)
        warn_if_dropped(cells, ~is_usable, self.nan_policy)
        cells = cells.take(np.flatnonzero(is_usable & (weights > 0)))
        absent = self.classes_[(cells.counts == 0) & (self._calibration.distribution > 0)]
        if len(absent):
            raise ValueError(
                f"There is no cell of input {show_label(absent[0])} to score. {_SEARCH_ADVICE}"
            )
        scores, side_scores = self._scores(cells)
        weights = weights[cells.rows]
        if self._conditioning is None:
            scored = ScoredCells.weigh(scores, cells.codes, weights)
        else:
            scored = self._conditioning.weigh(scores, side_scores, cells.codes, None, weights)
        return evaluate(scored, self._calibration)[0] * BITS_PER_NAT

    def summary(self) -> Table:
        """A DataFrame with a row for each input, in dose order.

        It holds the cells used and dropped, the given and the optimal probability, and the share
        of cells decoded correctly. Capacity, MI and their errors are in its ``attrs``.
        """
        check_is_fitted(self)
        pandas = import_extra("pandas")
        columns = {
            "n_cells": self.n_cells_,
            "n_dropped": self.n_dropped_,
            "input_probability": self._calibration.distribution,
            # Unused inputs would otherwise put the whole column in scientific notation.
            "optimal_probability": self.optimal_input_distribution_.round(5),
            "decoded_correctly": np.diag(self.confusion_matrix_) / self.confusion_matrix_.sum(1),
        }
        table = pandas.DataFrame(columns, index=pandas.Index(self.classes_, name="input"))
        table = table.iloc[self.dose_order_]
        for name in ("capacity", "capacity_se", "mutual_information", "mutual_information_se"):
            table.attrs[name] = getattr(self, f"{name}_")
        return table

    def pcd_table(self) -> Table:
        """``pcd_`` as a labelled DataFrame, in dose order."""
        check_is_fitted(self)
        pandas, order = import_extra("pandas"), self.dose_order_
        labels = pandas.Index(self.classes_[order], name="input")
        return pandas.DataFrame(self.pcd_[np.ix_(order, order)], index=labels, columns=labels)

    def _read(self, X: Table) -> Cells:
        """New cells, with their gaps. Their inputs are not known, so every code is 0."""
        check_is_fitted(self)
        numbers, layout = read_table(self, X, layout=self._layout)
        frame = response_frame(X, layout) if wants_frame(self.estimator_, layout.names) else None
        rows = np.arange(len(numbers))
        return Cells(numbers, layout, 0 * rows, self.classes_, None, rows, frame)

    def _codes(self, y: Any, X: Table) -> Integers:
        labels, codes = read_labels(y, "y", X)
        positions = [find_label(label, self.classes_) for label in labels.tolist()]
        if None in positions:
            unseen = labels[positions.index(None)]
            raise ValueError(f"fit never saw the input {show_label(unseen)}. {_SEARCH_ADVICE}")
        return np.array(positions)[codes]

    def _scores(self, cells: Cells) -> tuple[Floats, Floats]:
        """The log likelihood ratios of these cells, and those of the side model.

        Both have the shape (n_inputs, n_cells). Without side variables the second has no rows.
        """
        cells = fill_gaps(cells) if self.nan_policy == "interpolate" else cells
        rows = np.arange(len(cells.X))
        with one_blas_thread():
            scores = self._decoder.scores(cells.table_of(rows))
            if self._conditioning is None:
                return scores, scores[:0]
            side_table = cells.side_as_responses().table_of(rows)
            side_scores = self._conditioning.decoder.scores(side_table)
            return self._conditioning.scores(scores, side_scores), side_scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = self.nan_policy != "raise"
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags.positive_only = get_tags(self.estimator).input_tags.positive_only
        return tags
