"""The classifier that ChannelCapacity uses unless it is given another."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_scalar
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skcompo._utils.blas import one_blas_thread
from skcompo._utils.fitting import all_or_nothing, make_generator
from skcompo._utils.rows import CheckedAccuracy, read_groups, read_labels
from skcompo._utils.storage import Stored
from skcompo._utils.typing import Floats, Seed, Table
from skcompo.information._bound import BITS_PER_NAT
from skcompo.information._cells import Cells, read_cells, warn_user
from skcompo.information._chunks import chunk_threads
from skcompo.information._decoder.pairs import refit_pairs
from skcompo.information._decoder.selection import Selection, select_pool
from skcompo.information._decoder.views.columns import BASES, ColumnBasis
from skcompo.information._decoder.views.defaults import default_views
from skcompo.information._folds import Folds, check_cv, make_folds
from skcompo.information._gaps import locate_gap
from skcompo.information._layout import Layout, read_table
from skcompo.information._user_classifier import prepare_classifier


class ResponseClassifier(Stored, CheckedAccuracy, BaseEstimator):
    """A classifier that finds codes in levels, shapes and dynamics without being tuned.

    It looks at the responses through several views, such as their levels or their spectrum, and
    fits a logistic regression with a ridge to each. It then pools the views' log probabilities,
    with the weights that reveal most information about cells held out from fitting. A view that
    adds nothing is left out.

    Parameters
    ----------
    views : list of (str, transformer) or None, default=None
        None means :func:`default_views`. A view is any transformer of the responses, and the
        name may be left out. One with ``predict_proba``, such as a classifier, is pooled without
        a regression. One that has scikit-learn's tag ``three_d_array`` is given tracks, of shape
        (n_cells, n_times, n_markers), if they have at least 8 frames.
    basis : {"auto", "linear", "spline", "quadratic"}, default="auto"
        Any value but ``"auto"`` is short for ``views=[ColumnBasis(basis)]``.
    alpha : float or "auto", default="auto"
        The ridge penalty on the summed log-likelihood: the inverse of scikit-learn's ``C``.
        ``"auto"`` chooses one for each view.
    side_variables : column, list of columns or None, default=None
        Names or positions of columns that may change how the other columns are read. Inside a
        :class:`~skcompo.ChannelCapacity`, give them to that estimator instead.
    cv : int, splitter or list of (train, test), default=5
        The folds that settle the views, weights and penalties. Given directly to
        :class:`~skcompo.ChannelCapacity`, the classifier uses that estimator's folds instead.
    n_jobs : int or None, default=None
        The number of threads. It does not change the result.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the folds, and any view that has no seed of its own.
    verbose : int, default=0
        If positive, show progress bars over the views.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels. Fractional doses are accepted.
    view_contributions_ : dict
        For each view, the bits that it adds to the views before it, for equally likely classes.
        The views that were pooled come first, in the order in which they joined, and the rest
        have 0. It is NaN where nothing had to be chosen, and so no cell was held out.
    view_weights_ : dict
        For each view, the weight of its log probabilities in the pool.
    columns_ : ndarray of int
        The positions of the response columns that the pooled views read.
    basis_ : str or None
        The basis of the first :class:`ColumnBasis` in the pool or, if it has none, of the one
        that reveals most by itself.
    alpha_ : float or None
        The penalty of that view.
    fold_proba_ : ndarray of shape (n_tested, n_classes) or None
        The probabilities of each fold's test cells in turn, if ``fit`` was given ``folds``.
    n_iter_ : int
        The most steps that a fit to all cells took.

    Examples
    --------
    >>> from skcompo.datasets import make_dose_response
    >>> study = make_dose_response(family="oscillation", random_state=0)
    >>> model = ResponseClassifier().fit(study.data, study.target)
    >>> round(sum(model.view_contributions_.values()), 1), round(study.mutual_information, 1)
    (1.4, 1.4)
    """

    _column_labels: list[Any] | None
    __module__ = "skcompo.information"

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True, "folds": UNUSED}

    def __init__(
        self,
        views: list[Any] | None = None,
        *,
        basis: str = "auto",
        alpha: float | str = "auto",
        side_variables: Any = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        verbose: int = 0,
    ) -> None:
        self.views = views
        self.basis = basis
        self.alpha = alpha
        self.side_variables = side_variables
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Table, y: Any, groups: Any = None, folds: Any = None) -> Self:
        """Choose and fit the views.

        Parameters
        ----------
        X : table of shape (n_cells, n_columns), or array of shape (n_cells, n_times, n_markers)
            The responses, with no gaps.
        y : array-like of shape (n_cells,)
            The classes.
        groups : array-like of shape (n_cells,), optional
            Wells or replicates, each kept within one fold.
        folds : list of (train, test), optional
            Folds to use in place of ``cv``, whose predictions are kept in ``fold_proba_``. This
            is how :class:`~skcompo.ChannelCapacity` lets a classifier share work between folds.
        """
        with all_or_nothing(self), one_blas_thread(), chunk_threads(self.n_jobs):
            alpha, seed = self._read_alpha(), int(make_generator(self.random_state).integers(2**31))
            cells = self._read_cells(X, y, groups, keeps_copies=folds is not None)
            views = self._read_views(cells.classes, seed)
            cv = check_cv(self.cv, len(np.asarray(y, dtype=object)), seed)
            if folds is not None:
                own_folds = Folds.from_splits(folds, cells.codes)
            elif (len(views) > 1 or alpha is None) and cells.units_per_input.min() > 1:
                own_folds = make_folds(cv, cells, seed)
            else:
                own_folds = None
            selection = select_pool(
                views, alpha, cells, own_folds, seed=seed, n_jobs=self.n_jobs, verbose=self.verbose
            )
            _warn_unless_converged(all(candidate.converged for candidate in selection.chosen))
            self._set_fitted_attributes(selection, [name for name, _ in views], cells)
            scores = [candidate.scores for candidate in selection.chosen]
            self.fold_proba_ = None if folds is None else self._pool.combine(scores).T
        return self

    def predict_proba(self, X: Table) -> Floats:
        """The probability of each class, of shape (n_cells, n_classes)."""
        with one_blas_thread():
            numbers = self._read_numbers(X)
            return self._pool.predict_proba(numbers)

    def predict(self, X: Table) -> NDArray[Any]:
        """The most probable class of each cell."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def _is_plain_regression(self) -> bool:
        return self.basis == "linear" and self.alpha == 0

    @available_if(_is_plain_regression)
    def pair_proba(self, X: Table, y: Any) -> Floats:
        """Fit the regression to every pair of classes, starting from its fit to all of them.

        ``method="slemi"`` uses this in place of a fresh clone for each pair. It exists only for
        ``basis="linear", alpha=0``, without side variables in X.

        Parameters
        ----------
        X, y
            The cells that the classifier was fitted to.

        Returns
        -------
        probabilities : ndarray of shape (n_cells, n_classes)
            Entry (i, k) is the probability of cell i's own class, from the regression on that
            class and class k. It is 0.5 if those are the same.
        """
        with one_blas_thread():
            numbers, codes = self._read_numbers(X), read_labels(y, "y", X)[1]
            probabilities, converged = refit_pairs(self._pool.members[0], numbers, codes)
        _warn_unless_converged(converged)
        return probabilities

    def _read_alpha(self) -> float | None:
        if self.alpha == "auto":
            return None
        check_scalar(self.alpha, "alpha", Real, min_val=0)
        if not np.isfinite(self.alpha):
            raise ValueError(f"alpha must be finite, not {self.alpha}.")
        return float(self.alpha)

    def _read_views(self, classes: NDArray[Any], seed: int) -> list[tuple[str, Any]]:
        if self.basis not in ("auto", *BASES):
            raise ValueError(f"basis must be 'auto' or one of {BASES}, not {self.basis!r}.")
        if self.views is None:
            return (
                default_views() if self.basis == "auto" else [(self.basis, ColumnBasis(self.basis))]
            )
        if self.basis != "auto":
            raise ValueError(
                f"Give basis or views, not both. Add ColumnBasis({self.basis!r}) to the views."
            )
        if not isinstance(self.views, list | tuple) or not self.views:
            raise ValueError(f"views must be a list of at least one view, not {self.views!r}.")
        views: dict[str, Any] = {}
        for position, item in enumerate(self.views):
            is_named = isinstance(item, tuple) and len(item) == 2
            name, view = item if is_named else (type(item).__name__, item)
            can_be_used = hasattr(view, "transform") or hasattr(view, "predict_proba")
            if isinstance(view, type) or not (hasattr(view, "fit") and can_be_used):
                raise TypeError(
                    f"views[{position}] is {view!r}, and must be a transformer or have "
                    "predict_proba. Wrap a plain function in FunctionTransformer."
                )
            if name in views and is_named:
                raise ValueError(f"Two views are called {name!r}. Give each its own name.")
            name = f"{name} {position}" if name in views else name
            views[name] = prepare_classifier(view, classes, seed)
        return list(views.items())

    def _read_cells(self, X: Table, y: Any, groups: Any, *, keeps_copies: bool) -> Cells:
        layout = getattr(X, "layout", None)
        if isinstance(layout, Layout):  # ChannelCapacity has read and checked these cells.
            cells = self._reuse_checked_table(np.asarray(X), layout, y, groups)
        else:
            cells = read_cells(self, X, y, groups, self.side_variables)
            cells = cells if keeps_copies else cells.independent()
        _refuse_gaps(cells.X, cells.layout)
        return cells

    def _reuse_checked_table(self, numbers: Floats, layout: Layout, y: Any, groups: Any) -> Cells:
        """Cells from a table that ChannelCapacity has read and checked.

        The number and names of the original columns are recorded, so that ``predict`` accepts
        tables in the user's own format.
        """
        if self.side_variables is not None:
            raise ValueError(
                "Give side_variables to ChannelCapacity, not to its ResponseClassifier."
            )
        self.n_features_in_, self._column_labels = layout.n_columns, layout.names
        names = layout.names or [None]
        if all(type(name) is str for name in names) and len(set(names)) == len(names):
            self.feature_names_in_ = np.array(names, dtype=object)
        classes, codes = read_labels(y, "y", numbers)
        group_codes = read_groups(groups, "groups", numbers)
        return Cells(numbers, layout, codes, classes, group_codes, np.arange(len(codes)))

    def _read_numbers(self, X: Table) -> Floats:
        check_is_fitted(self)
        if isinstance(getattr(X, "layout", None), Layout):
            numbers = np.asarray(X)
        else:
            numbers, _ = read_table(self, X, layout=self._layout)
        _refuse_gaps(numbers, self._layout)
        return numbers

    def _set_fitted_attributes(self, selection: Selection, names: list[str], cells: Cells) -> None:
        pool, chosen, gains, ranking, _ = selection
        self._pool, self._layout, self.classes_ = pool, cells.layout, cells.classes
        order = [candidate.source.name for candidate in chosen] + names
        self.view_contributions_, self.view_weights_ = (dict.fromkeys(order, 0.0) for _ in range(2))
        weights = [1.0] if pool.weights is None else pool.weights
        for candidate, gain, weight in zip(chosen, gains, weights, strict=True):
            self.view_contributions_[candidate.source.name] += float(gain * BITS_PER_NAT)
            self.view_weights_[candidate.source.name] += float(weight)
        columns = np.unique(np.concatenate([candidate.columns.ravel() for candidate in chosen]))
        self.columns_ = cells.layout.responses[columns]
        bases = [each for each in chosen + ranking if hasattr(each.source.view, "basis")]
        self.basis_ = bases[0].source.view.basis if bases else None
        self.alpha_ = bases[0].alpha if bases else None
        self.n_iter_ = max(max(candidate.n_iter for candidate in chosen), 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags


def _refuse_gaps(numbers: Floats, layout: Layout) -> None:
    if not np.isfinite(numbers).all():
        raise ValueError(
            f"X has a gap (NaN or inf) in {locate_gap(~np.isfinite(numbers), layout)}, and the "
            "default classifier cannot take gaps. Give ChannelCapacity nan_policy='interpolate' or "
            "'omit', or use a classifier that can, such as HistGradientBoostingClassifier."
        )


def _warn_unless_converged(converged: bool) -> None:
    if not converged:
        warn_user(
            "The logistic regression did not converge, as can happen without a penalty if the "
            "inputs are separable. Use ResponseClassifier(alpha='auto'), or a larger alpha.",
            ConvergenceWarning,
        )
