"""Filling in the zeros and gaps of a table, from a fitted density."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skcompo._density.base import CompositionalDensity, is_auto
from skcompo._density.logit_normal import LogitNormalCompositional
from skcompo._density.observation.counts import smallest_positive
from skcompo._density.observation.entries import BELOW, EXACT
from skcompo._utils.amounts import input_names, part_columns
from skcompo._utils.blas import one_blas_thread
from skcompo._utils.fitting import all_or_nothing
from skcompo._utils.storage import Stored
from skcompo._utils.tables import as_table, match_columns, row_label, with_columns
from skcompo._utils.typing import Floats, Table

# Closed rows have the same total to within this share, even after rounding.
_ROUNDING = 0.005


class DensityImputer(Stored, TransformerMixin, BaseEstimator):
    """Replace each zero and each gap by what a density expects, given the rest of its row.

    The result is in the table's own unit, and measured entries are left as they are. A zero among
    measurements stays below its detection limit. Unless that is given, or the rows have been
    closed, it is the smallest amount of the part that was detected. Each value is a typical one: by
    default the posterior's geometric mean, which suits log-ratios and is below the plain mean.

    The densities need no imputation. Use this before log-ratios, or any other method that cannot
    take zeros or gaps. Filled values vary less than real ones, which such methods cannot know.

    Parameters
    ----------
    estimator : CompositionalMaxEnt or LogitNormalCompositional, optional
        The density, with any ``detection_limit``, ``covariates`` or ``blocks``. By default it is
        ``LogitNormalCompositional()``. Gaps are accepted whatever its ``nan_policy``.

    Attributes
    ----------
    estimator_ : estimator
        The fitted density.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only for a table whose column labels are all text.

    References
    ----------
    Palarea-Albaladejo and Martín-Fernández (2008). A modified EM alr-algorithm for replacing
    rounded zeros in compositional data sets. Computers & Geosciences 34:902.

    Examples
    --------
    >>> import numpy as np
    >>> from skcompo import DensityImputer, LogitNormalCompositional
    >>> ppm = np.random.default_rng(0).lognormal([1, 3, 5, 7], 0.5, (200, 4))
    >>> ppm[ppm < 2] = 0
    >>> filled = DensityImputer(LogitNormalCompositional(detection_limit=2)).fit_transform(ppm)
    >>> bool(0 < filled[ppm == 0].min() and filled[ppm == 0].max() < 2)
    True
    """

    __module__ = "skcompo"

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def fit(self, X: Table, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the density.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
            Amounts with 0 for what was not detected and NaN for gaps, and any covariates.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self
        """
        density = LogitNormalCompositional() if self.estimator is None else clone(self.estimator)
        if not isinstance(density, CompositionalDensity):
            raise TypeError(
                f"estimator is a {type(density).__name__}, but it must be a CompositionalMaxEnt "
                "or a LogitNormalCompositional. Put any other step before the imputer."
            )
        if getattr(density, "method", None) == "pseudolikelihood":
            raise ValueError(
                "method='pseudolikelihood' takes every zero as exact, so it cannot fill one in. "
                "Use method='auto'."
            )
        with all_or_nothing(self):
            X = as_table(X)
            density.set_params(nan_policy="missing")
            if is_auto(density.detection_limit):
                density.set_params(detection_limit=_laboratory_limits(density, X, sample_weight))
            self.estimator_ = density.fit(X, sample_weight=sample_weight)
            match_columns(self, X, reset=True)
        return self

    def transform(self, X: Table) -> Table:
        """Fill in the zeros and the gaps.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)

        Returns
        -------
        filled : ndarray of shape (n_samples, n_columns)
            Covariates stay in their columns. If there are any, a DataFrame gives a DataFrame.
        """
        check_is_fitted(self)
        X = as_table(X)
        with one_blas_thread():
            filled = _fill(self.estimator_, X)
        columns = part_columns(self.estimator_)
        return filled if columns is None else with_columns(X, columns, filled)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Name the output's columns, which are those of the input.

        Parameters
        ----------
        input_features : array-like of shape (n_columns,), default=None
            By default, the labels seen in ``fit`` as text.

        Returns
        -------
        names : ndarray of str objects, of shape (n_columns,)
        """
        return np.array(input_names(self, input_features), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def _laboratory_limits(
    density: CompositionalDensity, X: Table, sample_weight: ArrayLike | None
) -> Floats | str:
    """Each part's smallest amount, if the table is measurements in their own unit. Else "auto".

    A density takes these limits by itself only if the rows differ in dilution. Otherwise it goes
    by shares, and could fill in a zero above amounts that were detected.
    """
    probe = clone(density)
    table, observed = probe._read_training_table(X, sample_weight)
    amounts = np.nan_to_num(table.counted_amounts())
    totals = amounts @ observed.membership
    has_usual_total = np.isclose(totals, np.median(totals, axis=0), rtol=_ROUNDING, atol=0)
    is_closed = (has_usual_total.mean(axis=0) > 0.5).any()
    if probe.counts_ or is_closed or not (observed.entries.kinds == BELOW).any():
        return "auto"
    return smallest_positive(amounts, default=0.0) * amounts.any(axis=0)


def _fill(density: CompositionalDensity, X: Table) -> Floats:
    """The amounts of a table, with each zero and each gap filled in."""
    table, observed = density._read_new_table(X)
    filled, membership = table.amounts.copy(), observed.membership
    rows = np.flatnonzero(~(filled > 0).all(axis=1))
    if not len(rows):
        return filled
    amounts, observed = filled[rows], observed.take(rows)
    if (empty := (amounts > 0) @ membership == 0).any():
        row, block = np.argwhere(empty)[0]
        raise ValueError(
            f"Row {row_label(X, rows[row])!r} has nothing in block "
            f"{density._reader.block_labels[block]!r} to set the scale of what is filled in. "
            "Drop the row."
        )
    # Measurements were closed, and go back to the row's own unit. Counts never left theirs.
    is_exact = observed.entries.kinds == EXACT
    closed = observed.entries.values * is_exact @ membership
    units = np.where(is_exact, amounts, 0) @ membership / np.maximum(closed, 1e-300)
    units = np.where(closed > 0, units, 1) @ membership.T
    expected = np.exp(density._infer(observed).log_amounts) * units
    filled[rows] = np.where(amounts > 0, amounts, expected)
    return filled
