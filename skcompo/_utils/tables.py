"""Reading any table that a user passes: an array, a nested list, a frame or a sparse matrix."""

import re
from collections.abc import Hashable, Mapping
from numbers import Number
from os import PathLike
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_array, validate_data

from skcompo._utils.extras import import_extra
from skcompo._utils.labels import as_objects, fill_masked, is_gap, show_label
from skcompo._utils.typing import Floats, Integers, Table

_BELOW_A_LIMIT = re.compile(r"\s*([<≤].*|n\.?d\.?|b\.?d\.?l?\.?|b?lo[dq])\s*", re.IGNORECASE)
_DROP_OR_CONVERT = (
    "Drop the column or make it the index if it describes the samples; otherwise convert it to "
    "numbers."
)


def as_table(X: Any) -> Table:
    """``X`` as a pandas or polars frame, a sparse matrix or a 2-D array of any dtype.

    Masked entries become gaps. The result may be ``X`` itself, so it must not be modified.
    """
    if is_frame(X) or (sparse.issparse(X) and X.ndim == 2):
        return X
    if type(X) is not np.ndarray:
        _refuse_other_containers(X)
        X = _as_array(X)
    if X.ndim != 2:
        check_array(X, dtype=None, ensure_all_finite=False)  # Raises, with scikit-learn's advice.
    return X


def read_numbers(
    X: Table,
    columns: Integers | None = None,
    *,
    estimator: Any = None,
    min_rows: int = 1,
    min_columns: int = 1,
    cure: str = _DROP_OR_CONVERT,
) -> Table:
    """Some columns of a table as numbers, with NaN for missing entries.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns)
    columns : ndarray of int, optional
        The positions to read, by default all. The other columns may hold anything.
    estimator, min_rows, min_columns
        Whom to name if the table is too small, and the least size.
    cure : str
        What to advise about a column that does not hold numbers.

    Returns
    -------
    numbers : ndarray or CSR matrix of shape (n_rows, len(columns))
        Of any real dtype. It may share memory with ``X``.
    """
    X = as_table(X)
    table = take_columns(X, columns)
    if 0 in table.shape:
        table = np.empty(table.shape)
    elif is_frame(table):
        table = _frame_to_numbers(table, column_names(X, columns), cure)
    elif table.dtype.kind not in "biufc":
        if table.dtype.kind in "SU" and table.shape != X.shape:
            table = _parse_numbers(table)
        names = column_names(X, columns)
        table = np.column_stack([_to_floats(table, k, name, cure) for k, name in enumerate(names)])
    is_plain = isinstance(table, np.ndarray) and table.dtype.kind != "c"
    if is_plain and table.shape[0] >= min_rows and table.shape[1] >= min_columns:
        return table
    numbers = check_array(
        table,
        accept_sparse="csr",
        ensure_all_finite=False,
        ensure_min_samples=min_rows,
        ensure_min_features=min_columns,
        estimator=estimator,
    )
    if not numbers.has_canonical_format:
        numbers = numbers.copy()  # SciPy would otherwise tidy the user's matrix in place.
        numbers.sum_duplicates()
    return numbers


def match_columns(estimator: Any, X: Table, *, reset: bool) -> None:
    """Record the columns of a table in ``fit``, or check them against that record afterwards.

    scikit-learn does this only for distinct text labels. We keep labels of any type, as
    ``estimator._column_labels``.
    """
    labels = column_labels(X)
    are_feature_names = (
        labels is not None
        and all(type(label) is str for label in labels)
        and len(set(labels)) == len(labels)
    )
    table = X if are_feature_names else np.empty((0, X.shape[1]))
    validate_data(estimator, table, reset=reset, skip_check_array=True)
    if reset:
        estimator._column_labels = labels
        return
    fitted = getattr(estimator, "_column_labels", None)
    if labels is None or fitted is None or labels == fitted:
        return
    if list(range(len(labels))) in (labels, fitted) and set(labels) != set(fitted):
        return  # One of the two tables has only the labels that pandas gives to an array.
    for position, (label, expected) in enumerate(zip(labels, fitted, strict=True)):
        if str(label) != str(expected) and label != expected:
            raise ValueError(
                f"Column {position} is labelled {label!r}, but it was {expected!r} in fit. "
                "Pass the same columns in the same order."
            )


def is_frame(X: Any) -> bool:
    """Whether this is a pandas or a polars DataFrame."""
    # Asked of the class, because pandas would build a Series of the dtypes each time.
    return hasattr(type(X), "dtypes") and len(getattr(X, "shape", ())) == 2


def column_labels(X: Any) -> list[Hashable] | None:
    """The column labels of a frame, or None for anything else."""
    if not is_frame(X):
        return None
    return X.columns.tolist() if hasattr(X, "iloc") else list(X.columns)


def column_names(X: Table, columns: Integers | None = None) -> list[Hashable]:
    """What messages call these columns, by default all: their labels, or else their positions."""
    labels = column_labels(X)
    positions = range(X.shape[1]) if columns is None else columns.tolist()
    return [position if labels is None else labels[position] for position in positions]


def row_label(X: Any, position: int | np.integer[Any]) -> Hashable:
    """The pandas index entry of a row, or else its position."""
    return X.index[[position]].tolist()[0] if hasattr(X, "iloc") else int(position)


def locate(faults: Table, X: Any, columns: Integers | None = None) -> str:
    """Name the first true entry of a dense or sparse mask over these columns of ``X``."""
    rows, positions = faults.nonzero()
    position = int(positions[0] if columns is None else columns[positions[0]])
    labels = column_labels(X)
    column = position if labels is None else labels[position]
    count = f" (the first of {len(rows)} such entries)" if len(rows) > 1 else ""
    return f"row {row_label(X, rows[0])!r}, column {column!r}{count}"


def take_columns(X: Table, columns: Integers | None) -> Table:
    """The columns at these positions, in the same type of table. None means all."""
    if columns is None or np.array_equal(columns, np.arange(X.shape[1])):
        return X
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, columns, axis=1)


def take_rows(X: Table, rows: Integers) -> Table:
    """The rows at these positions, in the same type of table."""
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, rows)


def take_column(X: Table, position: int) -> Any:
    """One column, as a Series of a frame or else as a 1-D array."""
    if sparse.issparse(X):
        return to_dense(take_columns(X, np.array([position])))[:, 0]
    return _safe_indexing(X, int(position), axis=1)


def with_columns(X: Table, columns: Integers, values: Floats) -> Table:
    """A copy of a table in which the columns at these positions hold ``values`` instead."""
    if hasattr(X, "iloc"):
        pandas, others = import_extra("pandas"), np.delete(np.arange(X.shape[1]), columns)
        new = pandas.DataFrame(values, X.index, X.columns[columns])
        joined = pandas.concat([new, X.iloc[:, others]], axis=1)
        return joined.iloc[:, np.argsort(np.append(columns, others))]
    if is_frame(X):
        return X.with_columns(type(X)(values, schema=column_names(X, columns), orient="row"))
    table = to_dense(X).copy() if X.dtype.kind in "biuf" else X.astype(object)
    table[:, columns] = values
    return table


def to_dense(numbers: Table) -> Floats:
    """A dense or sparse matrix as a float64 array, which may be the same one."""
    return np.asarray(numbers.toarray() if sparse.issparse(numbers) else numbers, dtype=np.float64)


def _refuse_other_containers(X: Any) -> None:
    """NumPy would fail on each of these with a message that says nothing of the cure."""
    if hasattr(X, "obs") and hasattr(X, "var"):
        found, cure = "an AnnData object", "Pass X.to_df(), which keeps the names."
    elif hasattr(X, "matrix_data"):
        found, cure = "a biom table", "Its samples are columns, so pass X.to_dataframe().T."
    elif hasattr(X, "collect"):
        found, cure = "a lazy frame", "Pass X.collect()."
    elif isinstance(X, str | PathLike):
        found, cure = "a path or text", "Read the file first, with pandas.read_csv for example."
    elif isinstance(X, Mapping):
        found, cure = "a mapping", "If its values are columns, pass pandas.DataFrame(X)."
    elif isinstance(X, list | tuple) and any(len(getattr(row, "shape", ())) > 1 for row in X):
        found = "a list of tables"
        cure = "Join them with pandas.concat, and say where each row came from in y or groups."
    elif hasattr(X, "to_frame"):
        name = show_label(X.name or "column")
        found, cure = "a Series", f"Reshape your data: select it as table[[{name}]]."
    else:
        return
    raise ValueError(f"X is {found}, and one table with a row for each sample is expected. {cure}")


def _as_array(X: Any) -> NDArray[Any]:
    if not isinstance(X, list | tuple):
        return fill_masked(X)
    if any(isinstance(row, np.ma.MaskedArray) for row in X):
        return fill_masked(np.ma.stack(X))
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(
            "The rows of X differ in length. Give each row an entry for every column."
        ) from error
    # Beside text, NumPy would turn the numbers into text too, and hide the culprit.
    return np.asarray(X, dtype=object) if array.dtype.kind in "SU" else array


def _parse_numbers(text: NDArray[Any]) -> NDArray[Any]:
    """The numbers that NumPy turned into text when it put them in one array with a text column."""
    try:
        return text.astype(np.float64)
    except ValueError:
        return text


def _frame_to_numbers(frame: Table, names: list[Hashable], cure: str) -> NDArray[Any]:
    is_pandas, dtypes = hasattr(frame, "iloc"), list(frame.dtypes)
    if not all(dtype.kind in "biuf" if is_pandas else dtype.is_numeric() for dtype in dtypes):
        return np.column_stack([_to_floats(frame, k, name, cure) for k, name in enumerate(names)])
    if not is_pandas:
        return frame.cast(float).to_numpy()
    if len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype):
        return frame.to_numpy()
    return frame.to_numpy(dtype=np.float64, na_value=np.nan)


def _to_floats(table: Table, position: int, name: Hashable, cure: str) -> Floats:
    """One column as floats, if it holds nothing but numbers and gaps."""
    column = np.asarray(take_column(table, position))
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} must hold real numbers.")
    if column.dtype.kind in "biuf" or all(map(_is_number_type, set(map(type, column)))):
        return column.astype(np.float64)
    is_number = np.array([_is_number_type(type(value)) for value in column])
    strange = [row for row in np.flatnonzero(~is_number) if not is_gap(column[row])]
    if strange:
        # In a column that one entry such as "<0.5" turned into text, that entry is the culprit.
        culprits = [row for row in strange if not _spells_a_number(column[row])] or strange
        is_exception = 2 * len(culprits) <= len(column)
        _refuse_entry(table, int(culprits[0]), column[culprits[0]], name, is_exception, cure)
    return np.where(is_number, column.astype(object), np.nan).astype(np.float64)


def _refuse_entry(
    table: Table, row: int, value: Any, name: Hashable, is_exception: bool, cure: str
) -> NoReturn:
    """Blame a value that is no number on a detection limit, on its row or on its column."""
    shown, where = repr(str(value)), row_label(table, row)
    found = f"Column {name!r} holds {shown} in row {where!r}, which is not stored as a number."
    if _BELOW_A_LIMIT.fullmatch(str(value)):
        raise ValueError(
            f"{found} If it means 'below the detection limit', set such entries to 0, and convert "
            "the column with pandas.to_numeric."
        )
    entries = as_objects(np.asarray(take_rows(table, np.array([row])))[0])
    n_words = sum(isinstance(entry, str) and not _spells_a_number(entry) for entry in entries)
    if is_exception and n_words > max(len(entries) / 2, 1):
        raise ValueError(
            f"Row {where!r} holds text, such as {shown} in column {name!r}. If it describes the "
            "columns, as a taxonomy or a row of units does, drop it and call X.astype(float)."
        )
    if isinstance(value, dict | list | set | tuple):  # scikit-learn expects float's own words.
        raise TypeError(f"{found} The argument must be a string or a real number. {cure}")
    raise ValueError(f"{found} {cure}")


def _is_number_type(kind: type) -> bool:
    return issubclass(kind, Number | np.bool_) and not issubclass(kind, np.timedelta64)


def _spells_a_number(value: object) -> bool:
    try:
        float(str(value))
    except ValueError:
        return False
    return True
