"""Classifying compositions by Bayes' rule, with one density for each class."""

from itertools import product
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from skcompo._density.base import CompositionalDensity
from skcompo._density.imputer import DensityImputer
from skcompo._density.reading import read_table
from skcompo._utils.amounts import close_rows, part_labels, read_amounts, refuse_too_many_parts
from skcompo._utils.fitting import all_or_nothing
from skcompo._utils.labels import read_label_weights
from skcompo._utils.pipelines import fit_transformers, nested_objects, split_steps, unfitted_copy
from skcompo._utils.rows import CheckedAccuracy, read_labels, read_weights
from skcompo._utils.storage import Stored
from skcompo._utils.tables import (
    as_table,
    column_labels,
    is_frame,
    match_columns,
    read_numbers,
    take_rows,
)
from skcompo._utils.typing import Floats, Integers, Table
from skcompo._utils.zeros import learn_replacement
from skcompo.preprocessing import PrevalenceFilter, ZeroReplacer


class DensityClassifier(Stored, CheckedAccuracy, BaseEstimator):
    """Classify compositions by Bayes' rule, with one density fitted to each class.

    Densities compare only on identical rows and parts. So a pipeline's transformers are fitted
    once, to all classes together, and so is what the zeros of the table mean.

    Inside :class:`~skcompo.ChannelCapacity`, this measures how many bits a composition carries
    about a condition.

    Parameters
    ----------
    estimator : estimator
        A density with a normalised ``score_samples``, bare or at the end of a Pipeline.
    priors : mapping or array-like of shape (n_classes,), default=None
        The probability of each class, by label or in sorted order. By default, their frequencies
        in ``fit``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    class_prior_ : ndarray of shape (n_classes,)
        The prior probability of each class.
    estimators_ : list of estimators
        Each class's fitted density, behind the shared transformers if there are any. It is None
        for a class whose rows all have weight 0.

    Examples
    --------
    >>> import numpy as np
    >>> from skcompo import DensityClassifier, LogitNormalCompositional
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.dirichlet([9, 3, 3], 50), rng.dirichlet([3, 3, 9], 50)])
    >>> y = ["sand"] * 50 + ["clay"] * 50
    >>> DensityClassifier(LogitNormalCompositional()).fit(X, y).predict([[20, 20, 60]]).tolist()
    ['clay']
    """

    __module__ = "skcompo"

    def __init__(self, estimator: Any, *, priors: Any = None) -> None:
        self.estimator = estimator
        self.priors = priors

    def fit(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a density to each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_parts)
            Non-negative amounts, in any unit.
        y : array-like of shape (n_samples,)
            Class labels. Each class needs two rows or more.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts, in its density and in the class frequencies.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        with all_or_nothing(self):
            X = as_table(X)
            table = self._read(X, reset=True)
            self.classes_, codes = _read_classes(y, X)
            weights = read_weights(sample_weight, X)
            frequencies = np.bincount(codes, weights).astype(np.float64)
            self.class_prior_ = self._read_priors(frequencies)

            transformers, density = split_steps(clone(self.estimator))
            density = unfitted_copy(density)
            if not hasattr(density, "score_samples"):
                raise TypeError(
                    f"{type(density).__name__} has no score_samples. Pass a density, such as "
                    "LogitNormalCompositional(), bare or at the end of a Pipeline."
                )
            table = fit_transformers(transformers, table, y)[-1]
            if isinstance(density, CompositionalDensity):
                read_table(clone(density), table, reset=True)  # Names a row by its place in X.
            elif _own_densities(density):
                refuse_too_many_parts(table.shape[1])
            self._transformers = transformers
            _share_zero_replacement(density, table, weights)

            self._densities: list[Any] = [
                self._fit_class(density, table, np.flatnonzero(codes == code), weights, label)
                if frequencies[code] > 0
                else None
                for code, label in enumerate(self.classes_.tolist())
            ]
            _refuse_unshared_categories(self._densities, self.classes_.tolist())
            _read_alike([each for each in self._densities if each is not None], table, weights)
            self.estimators_ = [
                make_pipeline(*transformers, fitted)
                if transformers and fitted is not None
                else fitted
                for fitted in self._densities
            ]
        return self

    def predict_log_proba(self, X: Table) -> Floats:
        """The logarithm of each class's posterior probability.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_parts)
            Non-negative amounts of the parts seen in ``fit``.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        check_is_fitted(self)
        table = self._read(as_table(X), reset=False)
        joint = np.full((table.shape[0], len(self.classes_)), -np.inf)
        for transformer in self._transformers:
            table = transformer.transform(table)
        for code in np.flatnonzero(self.class_prior_):
            log_prior = np.log(self.class_prior_[code])
            joint[:, code] = self._densities[code].score_samples(table) + log_prior
        return log_softmax(joint, axis=1)

    def predict_proba(self, X: Table) -> Floats:
        """Each class's posterior probability.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_parts)
            Non-negative amounts of the parts seen in ``fit``.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Table) -> NDArray[Any]:
        """The most probable class of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_parts)
            Non-negative amounts of the parts seen in ``fit``.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Entries of ``classes_``.
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = any(
            isinstance(each, DensityImputer) or getattr(each, "nan_policy", None) == "missing"
            for each in nested_objects(self.estimator)
        )
        # scikit-learn's test blobs have two columns, and closing them leaves one dimension.
        tags.classifier_tags.poor_score = True
        return tags

    def _read(self, X: Table, *, reset: bool) -> Table:
        """Validate X, and return it in the form that the steps were fitted to."""
        densities = _own_densities(self.estimator)
        if any(density.covariates is not None for density in densities):
            match_columns(self, X, reset=reset)  # Only the density can tell parts from the rest.
            return X
        allow_nan = self.__sklearn_tags__().input_tags.allow_nan
        amounts = read_amounts(self, X, reset=reset, allow_nan=allow_nan, min_rows=2)
        return X if is_frame(X) and part_labels(self) is not None else amounts

    def _read_priors(self, frequencies: Floats) -> Floats:
        if self.priors is None:
            return frequencies / frequencies.sum()
        priors = read_label_weights(self.priors, self.classes_, "priors")
        if not np.isclose(priors.sum(), 1, atol=1e-3):
            raise ValueError(
                "priors must hold one probability for each of the classes "
                f"{self.classes_.tolist()} and sum to 1, not {self.priors!r}."
            )
        priors = np.where(frequencies > 0, priors, 0.0)
        if not priors.any():
            raise ValueError("Every class with a positive prior has a sample_weight of 0.")
        return priors / priors.sum()

    @staticmethod
    def _fit_class(
        density: Any, table: Table, rows: NDArray[np.intp], weights: Floats | None, label: object
    ) -> Any:
        if weights is not None and len(rows) == 1 and weights[rows[0]] >= 2:
            rows, weights = np.repeat(rows, 2), weights / 2
        if len(rows) < 2:
            raise ValueError(
                f"Class {label!r} has 1 sample, and a density needs at least 2. "
                "Drop that class, or merge it with another."
            )
        options = {} if weights is None else {"sample_weight": weights[rows]}
        try:
            return clone(density).fit(take_rows(table, rows), **options)
        except ValueError as error:
            error.add_note(f"This came from the {len(rows)} rows of class {label!r}.")
            raise


def _read_classes(y: ArrayLike, X: Table) -> tuple[NDArray[Any], Integers]:
    if y is None:
        raise ValueError("DensityClassifier requires y to be passed, but the target y is None.")
    classes, codes = read_labels(y, "y", X)
    if classes.dtype.kind == "f" and (classes % 1).any():
        raise ValueError(
            "Unknown label type: y is continuous, as scikit-learn sees any fractional numbers. If "
            "they name classes, such as doses, pass them as text: y.astype(str)."
        )
    check_classification_targets(classes[codes])
    return classes, codes


def _own_densities(model: Any) -> list[CompositionalDensity]:
    return [each for each in nested_objects(model) if isinstance(each, CompositionalDensity)]


def _share_zero_replacement(search: Any, table: Table, weights: Floats | None) -> None:
    """Fix the replacement of any ZeroReplacer inside a search, on the rows of all classes."""
    for key, step in search.get_params().items():
        if isinstance(step, PrevalenceFilter | DensityImputer):
            raise ValueError(
                f"A {type(step).__name__} inside a search would change the table differently for "
                "each class, and their densities would not compare. Put it before the search, in "
                "a Pipeline."
            )
        if isinstance(step, ZeroReplacer) and not isinstance(step.replacement, Real):
            shares = close_rows(read_numbers(table), table)
            counted = shares if weights is None else shares[weights > 0]
            shared = learn_replacement(counted, step.replacement, column_labels(table))
            search.set_params(**{f"{key}__replacement": shared})


def _refuse_unshared_categories(densities: list[Any], classes: list[Any]) -> None:
    """A class's density cannot score the rows of a category that it never saw."""
    own = {
        label: density._reader.covariates
        for label, density in zip(classes, densities, strict=True)
        if isinstance(density, CompositionalDensity)
    }
    for (label, covariates), others in product(own.items(), own.values()):
        for mine, theirs in zip(covariates, others, strict=True):
            if mine.categories is None or theirs.categories is None:
                continue
            if unseen := [each for each in theirs.categories if each not in list(mine.categories)]:
                raise ValueError(
                    f"Class {label!r} has no row in which covariate {mine.label!r} is "
                    f"{unseen[0]!r}, so its effect there is unknown. Merge that category with "
                    "another, or drop its rows."
                )


def _read_alike(models: list[Any], table: Table, weights: Floats | None) -> None:
    """Give every class's density the same idea of counts and of detection limits.

    A score is an average over what a row allows, so it compares only if that is the same.
    """
    readings = set()
    for model in models:
        steps, density = split_steps(model)
        replacements = [step.replacement_ for step in steps if isinstance(step, ZeroReplacer)]
        settings = None
        if isinstance(density, CompositionalDensity):
            seen = table
            for step in steps:
                seen = step.transform(seen)
            density._share_measurements(seen, weights)
            settings = density._reader.scores_exactly, density._reader.measurements[0].counts
        readings.add((settings, *(tuple(np.ravel(each)) for each in replacements)))
    if len(readings) > 1 and read_numbers(table).min() == 0:
        raise ValueError(
            "The search chose models that treat zeros differently for different classes, so their "
            "densities do not compare. Let it choose among models that read the table alike."
        )
