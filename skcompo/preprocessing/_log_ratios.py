"""The centred, additive and isometric log-ratio transforms."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import helmert
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from skcompo._utils.amounts import part_names, refuse_non_finite
from skcompo._utils.columns import find_each
from skcompo._utils.tables import column_labels, locate, read_numbers, to_dense
from skcompo._utils.typing import Floats, Table
from skcompo.preprocessing._base import PartsTransformer


class _LogRatios(PartsTransformer):
    """A linear map of logarithms that ignores each row's total, so rows need no closing."""

    def inverse_transform(self, X: Table) -> Floats:
        """Turn log-ratios back into compositions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features_out)
            Coordinates such as ``transform`` returns.

        Returns
        -------
        shares : ndarray of shape (n_samples, n_parts)
            Rows that sum to 1. The original totals cannot be recovered.
        """
        check_is_fitted(self)
        coordinates = to_dense(read_numbers(X, estimator=self))
        refuse_non_finite(coordinates, X)
        names = self.get_feature_names_out().tolist()
        if coordinates.shape[1] != len(names):
            raise ValueError(
                f"X has {coordinates.shape[1]} columns, but this {type(self).__name__} makes "
                f"{len(names)} coordinates. Pass what transform returned."
            )
        labels = column_labels(X)
        if labels is not None and labels != names and set(labels) == set(names):
            coordinates = coordinates[:, [labels.index(name) for name in names]]
        return softmax(self._to_logs(coordinates), axis=1)

    def _read(self, X: Table, *, reset: bool) -> Floats:
        amounts = to_dense(super()._read(X, reset=reset))
        if amounts.min() == 0:
            raise ValueError(
                f"X has a zero at {locate(amounts == 0, X)}, and a zero has no logarithm. "
                f"Put skcompo.preprocessing.ZeroReplacer before {type(self).__name__}."
            )
        return amounts

    def _apply(self, values: Floats, X: Table) -> Floats:
        return self._from_logs(np.log(values, dtype=np.float64, order="C"))

    def _from_logs(self, logs: Floats) -> Floats:
        """The coordinates of rows of logarithms, which may be overwritten."""
        raise NotImplementedError

    def _to_logs(self, coordinates: Floats) -> Floats:
        """Logarithms of the parts, up to a constant in each row."""
        raise NotImplementedError


class CLR(_LogRatios):
    """Centred log-ratios: ``log(x_i) - mean(log(x))``. Columns keep the parts' names.

    Zeros are refused: put :class:`ZeroReplacer` first.

    Examples
    --------
    >>> from skcompo.preprocessing import CLR
    >>> CLR().fit_transform([[1, 2, 4]]).round(3)
    array([[-0.693,  0.   ,  0.693]])
    """

    __module__ = "skcompo.preprocessing"

    def _from_logs(self, logs: Floats) -> Floats:
        return _centre(logs)

    def _to_logs(self, coordinates: Floats) -> Floats:
        return coordinates


class ALR(_LogRatios):
    """Additive log-ratios: ``log(x_i / x_r)`` for each part but the reference r.

    Columns are named ``part/reference``. Zeros are refused: put :class:`ZeroReplacer` first.

    Parameters
    ----------
    reference : int or str, default=-1
        The denominator: a column's label, or else its position.

    Attributes
    ----------
    reference_ : int
        The denominator's position, counted from 0.

    Examples
    --------
    >>> from skcompo.preprocessing import ALR
    >>> ALR(reference=0).fit_transform([[1, 2, 4]]).round(3)
    array([[0.693, 1.386]])
    """

    __module__ = "skcompo.preprocessing"

    def __init__(self, reference: int | str = -1) -> None:
        self.reference = reference

    def _learn(self, values: Floats) -> None:
        names = part_names(self)
        self.reference_ = int(find_each([self.reference], names, len(names), "reference")[0])

    def _from_logs(self, logs: Floats) -> Floats:
        ratios = np.delete(logs, self.reference_, axis=1)
        ratios -= logs[:, self.reference_, None]
        return ratios

    def _to_logs(self, coordinates: Floats) -> Floats:
        return np.insert(coordinates, self.reference_, 0.0, axis=1)

    def _name_outputs(self, names: list[str]) -> list[str]:
        denominator = names.pop(self.reference_)
        return [f"{name}/{denominator}" for name in names]


class ILR(_LogRatios):
    """Isometric log-ratios: centred log-ratios in an orthonormal basis.

    Euclidean distances between the output's rows are Aitchison distances. Columns are named
    ``ilr0``, ``ilr1``, and so on. Zeros are refused: put :class:`ZeroReplacer` first.

    Parameters
    ----------
    basis : array-like of shape (n_parts - 1, n_parts), default=None
        Either orthonormal rows that each sum to 0, or a sequential binary partition, whose rows
        mark a balance's numerator with 1, its denominator with -1 and other parts with 0. A
        DataFrame's columns are matched to the parts by label. By default, coordinate k balances
        parts 0 to k against part k + 1 (the Helmert basis).

    Attributes
    ----------
    basis_ : ndarray of shape (n_parts - 1, n_parts)
        The orthonormal contrasts: the output is ``clr @ basis_.T``.

    References
    ----------
    Egozcue, Pawlowsky-Glahn, Mateu-Figueras and Barceló-Vidal (2003). Isometric logratio
    transformations for compositional data analysis. Math Geol 35:279.

    Examples
    --------
    >>> from skcompo.preprocessing import ILR
    >>> ILR(basis=[[1, -1, -1], [0, 1, -1]]).fit_transform([[1, 2, 4]]).round(3)
    array([[-0.849, -0.49 ]])
    """

    __module__ = "skcompo.preprocessing"

    def __init__(self, basis: ArrayLike | None = None) -> None:
        self.basis = basis

    @property
    def basis_(self) -> Floats:
        """The orthonormal contrasts, one to a row."""
        # The default is built on request: for a wide table it would dwarf the data.
        return helmert(self.n_features_in_) if self._contrasts is None else self._contrasts

    def _learn(self, values: Floats) -> None:
        self._contrasts = None if self.basis is None else self._read_basis(values.shape[1])

    def _read_basis(self, n_parts: int) -> Floats:
        basis: Floats = to_dense(read_numbers(self.basis)).copy()
        if basis.shape != (n_parts - 1, n_parts):
            raise ValueError(
                f"basis has shape {basis.shape}, but {n_parts} parts need {n_parts - 1} rows of "
                f"{n_parts} entries: one row for each coordinate."
            )
        order = self._positions_among(column_labels(self.basis), "basis")
        if order is not None:
            basis = basis[:, order]
        if np.isin(basis, (-1, 0, 1)).all():
            basis = _balances(basis)
        gram = basis @ basis.T
        valid = np.isclose(gram, np.eye(n_parts - 1), atol=1e-6).all(axis=1)
        valid &= np.isclose(basis.sum(axis=1), 0, atol=1e-6)
        if not valid.all():
            raise ValueError(
                f"Row {valid.argmin()} of basis is not a contrast orthonormal to the others. Pass "
                "orthonormal rows that sum to 0, or a sequential binary partition of 1, -1 and 0."
            )
        return basis

    def _from_logs(self, logs: Floats) -> Floats:
        centred = _centre(logs)
        if self._contrasts is not None:
            return centred @ self._contrasts.T
        sizes = np.arange(1.0, logs.shape[1])
        coordinates = np.cumsum(centred[:, :-1], axis=1)
        centred[:, 1:] *= sizes
        coordinates -= centred[:, 1:]
        coordinates /= np.sqrt(sizes * (sizes + 1))
        return coordinates

    def _to_logs(self, coordinates: Floats) -> Floats:
        if self._contrasts is not None:
            return coordinates @ self._contrasts
        sizes = np.arange(1.0, self.n_features_in_)
        scaled = coordinates / np.sqrt(sizes * (sizes + 1))
        logs = np.zeros((len(scaled), self.n_features_in_))
        logs[:, :-1] = np.cumsum(scaled[:, ::-1], axis=1)[:, ::-1]
        logs[:, 1:] -= scaled * sizes
        return logs

    def _name_outputs(self, names: list[str]) -> list[str]:
        return [f"ilr{position}" for position in range(len(names) - 1)]


def _balances(signs: Floats) -> Floats:
    """Unit contrasts between the geometric means of the parts marked 1 and those marked -1."""
    above, below = signs > 0, signs < 0
    n_above, n_below = (np.maximum(side.sum(axis=1, keepdims=True), 1) for side in (above, below))
    return (above / n_above - below / n_below) / np.sqrt(1 / n_above + 1 / n_below)


def _centre(logs: Floats) -> Floats:
    logs -= np.einsum("ij->i", logs)[:, None] / logs.shape[1]
    return logs
