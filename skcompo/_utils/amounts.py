"""Reading a user's table of amounts as compositions, with errors that name the fault."""

from collections.abc import Hashable, Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from skcompo._utils.checks import check_amounts, check_columns_are_named
from skcompo._utils.columns import find_columns
from skcompo._utils.labels import as_objects
from skcompo._utils.tables import (
    as_table,
    column_labels,
    locate,
    match_columns,
    read_numbers,
    row_label,
)
from skcompo._utils.typing import Floats, Integers, Table

MAX_PARTS = 5000
_BELOW_DETECTION = (
    "If it means 'below the detection limit', set it to 0, and give the density any limits that "
    "you know as detection_limit."
)


def read_amounts(
    estimator: Any,
    X: Table,
    *,
    reset: bool,
    covariates: Any = None,
    allow_nan: bool = False,
    min_rows: int = 1,
    max_parts: int | None = None,
) -> Table:
    """Validate a table's amounts, which must be finite and not negative.

    Parameters
    ----------
    estimator : estimator
        It keeps the record of the columns.
    X : table of shape (n_samples, n_columns)
    reset : bool
        True in ``fit``, which records the columns, applies the limits on size and refuses what is
        not data. False afterwards, when the columns are checked against the record.
    covariates : column selection, optional
        Columns that are not parts, and may hold anything. With ``reset`` they are looked up, and
        their positions are recorded as ``estimator._covariate_columns``.
    allow_nan : bool, default=False
        Whether amounts may be missing.
    min_rows, max_parts : int
        The limits on size.

    Returns
    -------
    amounts : ndarray or CSR matrix of shape (n_samples, n_parts)
        Of any real dtype. It may share memory with ``X``.
    """
    X = as_table(X)
    if reset:
        set_aside = find_columns(covariates, column_labels(X), X.shape[1], "covariates")
        if max_parts is not None:
            refuse_too_many_parts(X.shape[1] - len(set_aside), max_parts)
        estimator._covariate_columns = set_aside
    match_columns(estimator, X, reset=reset)
    columns = part_columns(estimator)
    if reset:
        check_columns_are_named(X, columns)
    least = (min_rows, 2) if reset else (1, 1)
    amounts = read_numbers(X, columns, estimator=estimator, min_rows=least[0], min_columns=least[1])
    known = amounts
    if not _are_valid(amounts):
        known = _with_gaps_as_zeros(amounts) if allow_nan else amounts
        refuse_non_finite(known, X, columns)
        if not _are_valid(known):
            raise ValueError(
                f"Negative values in data: {locate(known < 0, X, columns)} is below zero. Pass "
                f"amounts or shares, not logarithms or centred values. {_BELOW_DETECTION}"
            )
    if reset:
        check_amounts(known, X, columns)
    return amounts


def close_rows(amounts: Table, X: Table = None, *, allow_empty: bool = False) -> Floats:
    """Valid amounts as a fresh dense array whose rows sum to 1. ``X`` supplies row labels."""
    if sparse.issparse(amounts):
        values, fresh = amounts.astype(np.float64).toarray(order="C"), True
    else:
        values = np.ascontiguousarray(amounts, dtype=np.float64)
        fresh = not np.may_share_memory(values, amounts)
    totals = np.einsum("ij->i", values)
    if totals.max() == np.inf:
        values = values * _overflow_scales(totals)[:, None]
        totals = np.einsum("ij->i", values)
    divisors = _divisors(totals, X, allow_empty)
    return np.divide(values, divisors[:, None], out=values if fresh else None)


def close_sparse_rows(amounts: Table, X: Table = None, *, allow_empty: bool = False) -> Table:
    """Like ``close_rows``, from one CSR matrix to a fresh one."""
    shares = amounts.astype(np.float64, copy=True)
    ones, entries = np.ones(shares.shape[1]), np.diff(shares.indptr)
    shares.data *= np.repeat(_overflow_scales(shares @ ones), entries)
    shares.data /= np.repeat(_divisors(shares @ ones, X, allow_empty), entries)
    return shares


def _overflow_scales(totals: Floats) -> Floats:
    """Factors that bring overflowing rows into range: powers of two, which scale exactly."""
    return np.where(totals == np.inf, 2.0**-64, 1.0)


def _divisors(totals: Floats, X: Table, allow_empty: bool) -> Floats:
    if totals.min() > 0:
        return totals
    if allow_empty:
        return np.where(totals > 0, totals, 1.0)
    empty = np.flatnonzero(totals == 0)
    others = f" (the first of {len(empty)} such rows)" if len(empty) > 1 else ""
    raise ValueError(
        f"Row {row_label(X, empty[0])!r} is all zero{others}, so it has no composition. "
        "Drop such rows first, for instance with X[X.sum(axis=1) > 0]."
    )


def part_columns(estimator: Any) -> Integers | None:
    """Where the parts are among the columns that an estimator saw, or None if all are parts."""
    set_aside = getattr(estimator, "_covariate_columns", ())
    return np.delete(np.arange(estimator.n_features_in_), set_aside) if len(set_aside) else None


def part_labels(estimator: Any) -> list[Hashable] | None:
    """The labels of the parts that a fitted estimator saw, of any type, if they had labels."""
    labels, columns = getattr(estimator, "_column_labels", None), part_columns(estimator)
    return labels if labels is None or columns is None else [labels[k] for k in columns]


def part_names(estimator: Any) -> NDArray[np.object_]:
    """As ``part_labels``, with ``x0``, ``x1``, ... by position in X where there were no labels."""
    labels, columns = part_labels(estimator), part_columns(estimator)
    if labels is None:
        labels = [
            f"x{k}" for k in (range(estimator.n_features_in_) if columns is None else columns)
        ]
    return as_objects(labels)


def input_names(transformer: Any, input_features: ArrayLike | None) -> list[str]:
    """The names of a fitted transformer's input columns, for ``get_feature_names_out``."""
    check_is_fitted(transformer)
    n_columns, given = transformer.n_features_in_, input_features
    if given is None:
        given = transformer._column_labels or [f"x{k}" for k in range(n_columns)]
    names = [str(name) for name in cast(Iterable[Any], given)]
    if hasattr(transformer, "feature_names_in_") and names != list(transformer.feature_names_in_):
        raise ValueError("input_features is not equal to feature_names_in_")
    if len(names) != n_columns:
        raise ValueError(
            f"input_features should have length equal to number of features ({n_columns}), got "
            f"{len(names)}"
        )
    return names


def refuse_non_finite(numbers: Table, X: Table, columns: Integers | None = None) -> None:
    """Raise on NaN or infinity in dense or sparse ``numbers``, read from these columns of X."""
    for test, fault, cure in [
        (
            np.isnan,
            "NaN",
            "If the amount is not known, give the density nan_policy='missing', or fill it in with "
            f"DensityImputer. Use 0 if the part was absent. {_BELOW_DETECTION}",
        ),
        (np.isinf, "infinity", "Correct that value, or drop the row."),
    ]:
        if sparse.issparse(numbers):
            layout = numbers.indices, numbers.indptr
            faults = sparse.csr_array((test(numbers.data), *layout), shape=numbers.shape)
        else:
            faults = test(numbers)
        if faults.sum():
            raise ValueError(f"Input contains {fault} at {locate(faults, X, columns)}. {cure}")


def refuse_too_many_parts(n_parts: int, max_parts: int = MAX_PARTS) -> None:
    """Raise if a density cannot take so many parts. Call it before a sparse table is made dense."""
    if n_parts > max_parts:
        raise ValueError(
            f"X has {n_parts} parts (columns), and the limit is {max_parts}. Filter out rare "
            "parts first, for instance with skcompo.preprocessing.PrevalenceFilter. If the "
            "columns are samples, pass X.T."
        )


def _are_valid(amounts: Table) -> bool:
    values = amounts.data if sparse.issparse(amounts) else amounts
    return not values.size or bool(values.min() >= 0 and values.max() < np.inf)


def _with_gaps_as_zeros(amounts: Table) -> Table:
    filled = amounts.copy()
    values = filled.data if sparse.issparse(filled) else filled
    values[np.isnan(values)] = 0
    return filled
