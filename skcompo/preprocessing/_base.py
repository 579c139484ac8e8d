"""What the transformers share: reading the table once, and carrying part names through."""

from collections.abc import Hashable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skcompo._utils.amounts import input_names, part_labels, read_amounts
from skcompo._utils.columns import KEEPING_LABELS
from skcompo._utils.fitting import all_or_nothing
from skcompo._utils.storage import Stored
from skcompo._utils.typing import Table


class PartsTransformer(Stored, TransformerMixin, BaseEstimator):
    """A transformer of non-negative amounts. Subclasses fill in the four private steps."""

    def fit(self, X: Table, y: object = None) -> Self:
        """Learn the transformation.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_parts)
            Non-negative amounts, in any unit.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        with all_or_nothing(self):
            self._learn(self._read(X, reset=True))
        return self

    def transform(self, X: Table) -> Table:
        """Transform each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_parts)
            Non-negative amounts of the parts seen in ``fit``.

        Returns
        -------
        transformed : ndarray or sparse matrix of shape (n_samples, n_features_out)
            A new table of float64 values.
        """
        check_is_fitted(self)
        return self._apply(self._read(X, reset=False), X)

    def fit_transform(self, X: Table, y: object = None) -> Table:
        """Fit to ``X`` and transform it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_parts)
            Non-negative amounts, in any unit.
        y : None
            Ignored.

        Returns
        -------
        transformed : ndarray or sparse matrix of shape (n_samples, n_features_out)
            A new table of float64 values.
        """
        with all_or_nothing(self):
            values = self._read(X, reset=True)
            self._learn(values)
            return self._apply(values, X)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Name the output's columns.

        Parameters
        ----------
        input_features : array-like of shape (n_parts,), default=None
            Names of the input's columns. By default, the labels seen in ``fit`` as text.

        Returns
        -------
        names : ndarray of str objects, of shape (n_features_out,)
            One name for each output column.
        """
        return np.array(self._name_outputs(input_names(self, input_features)), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.sparse = True
        return tags

    def _read(self, X: Table, *, reset: bool) -> Table:
        return read_amounts(self, X, reset=reset)

    def _learn(self, values: Table) -> None:
        """Set the fitted attributes from what ``_read`` returned."""

    def _apply(self, values: Table, X: Table) -> Table:
        """Transform what ``_read`` returned. ``X`` supplies the labels for an error."""
        raise NotImplementedError

    def _name_outputs(self, names: list[str]) -> list[str]:
        return names

    def _positions_among(self, labels: list[Hashable] | None, parameter: str) -> list[int] | None:
        """Where each fitted part stands among a parameter's labels; None to go by position."""
        parts, numbered = part_labels(self), list(range(self.n_features_in_))
        if labels is None or labels == parts:
            return None
        if parts is None:
            if labels == list(range(len(labels))):
                return None
            raise ValueError(
                f"{parameter} is labelled but X is not, so their parts cannot be matched. "
                f"{KEEPING_LABELS} If both are in one order, pass {parameter}.to_numpy()."
            )
        if numbered in (labels, parts) and set(labels) != set(parts) and len(labels) == len(parts):
            return None
        position_of = {str(label): position for position, label in enumerate(labels)}
        if len(position_of) < len(labels) or len(set(parts)) < len(parts):
            raise ValueError(
                f"Labels repeat, so {parameter} cannot be matched to X by them. Make them "
                f"distinct, or pass {parameter} as an array in the order of the columns of X."
            )
        for part in parts:
            if str(part) not in position_of:
                raise ValueError(
                    f"Column {part!r} of X is missing from {parameter}. "
                    f"Add it to {parameter}, or drop it from X."
                )
        return [position_of[str(part)] for part in parts]
