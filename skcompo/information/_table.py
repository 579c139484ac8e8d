"""Turning the caller's table into numbers: responses first, then the encoded side variables."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.validation import validate_data

from skcompo._labels import encode_labels, is_missing, show_label
from skcompo._typing import Floats, Integers, Table

_FEW_LEVELS = 20
_MAX_NUMBERED_LEVELS = 100
_MAX_LEVELS = 400


@dataclass(frozen=True)
class Layout:
    """Which of the caller's columns are what. Each side variable has levels, or None if numeric."""

    names: list[Any] | None
    n_columns: int
    responses: Integers
    side: Integers
    levels: list[NDArray[Any] | None]

    def name(self, position: int) -> str:
        """A column as error messages quote it."""
        return show_label(position if self.names is None else self.names[position])


def read_table(
    estimator: Any,
    X: Table,
    side_variables: Any = None,
    layout: Layout | None = None,
    *,
    only: dict[str, Any] | None = None,
) -> tuple[Floats, Layout]:
    """Numbers, with gaps as NaN or inf. Without ``layout``, the estimator learns X's columns."""
    if sparse.issparse(X):
        X = X.toarray()
    elif not hasattr(X, "shape"):
        X = np.asarray(X, dtype=None if side_variables is None else object)
    if len(X.shape) == 1 and hasattr(X, "to_frame"):
        raise ValueError(
            "X is a Series, and a 2-D table is expected. Reshape your data: select one response "
            f"with two brackets, as in table[[{show_label(X.name or 'response')}]]."
        )
    if len(X.shape) != 2 or 0 in X.shape:
        check_array(X, dtype=None, ensure_all_finite=False)  # Raises, with the usual advice.
    validate_data(estimator, X, skip_check_array=True, reset=layout is None)
    layout = layout or _learn_layout(X, side_variables, only)
    blocks = [_numbers(response_table(X, layout), layout)]
    for position, levels in zip(layout.side, layout.levels, strict=True):
        blocks.append(_encode(_column(X, position), levels))
    return np.hstack(blocks) if len(layout.side) else blocks[0], layout


def response_table(X: Table, layout: Layout) -> Table:
    """The response columns, in the caller's own type of table."""
    return X if len(layout.responses) == X.shape[1] else _safe_indexing(X, layout.responses, axis=1)


def column_positions(
    selection: Any, names: list[Any] | None, n_columns: int, what: str
) -> Integers:
    """Positions from a name, a position, a list of either, a slice or a mask."""
    if isinstance(selection, slice):
        start, stop = selection.start, selection.stop
        if isinstance(start, str):
            start = column_positions(start, names, n_columns, what)[0]
        if isinstance(stop, str):  # As in pandas, a slice of names includes its end.
            stop = column_positions(stop, names, n_columns, what)[0] + 1
        return np.arange(n_columns)[start : stop : selection.step]
    items = [selection] if isinstance(selection, str) or not np.iterable(selection) else selection
    items = list(items)
    # As in pandas, a whole number means a name wherever the columns have such names.
    numbered = any(isinstance(name, Integral) for name in names or [])
    if len(items) == n_columns and all(isinstance(item, bool | np.bool_) for item in items):
        return np.flatnonzero(items)
    positions = []
    for item in items:
        if names is not None and item in names:
            positions.append(names.index(item))
        elif isinstance(item, Integral) and -n_columns <= int(item) < (
            0 if numbered else n_columns
        ):
            positions.append(int(item) % n_columns)
        else:
            raise ValueError(
                f"{what} holds {show_label(item)}, which is no column of X. Give names from a "
                f"DataFrame or, unless those are numbers, positions below {n_columns}."
            )
    return np.array(list(dict.fromkeys(positions)), dtype=np.intp)


def _learn_layout(X: Table, side_variables: Any, only: dict[str, Any] | None) -> Layout:
    names = list(X.columns) if hasattr(X, "columns") else None
    selection = [] if side_variables is None else side_variables
    side = column_positions(selection, names, X.shape[1], "side_variables")
    if len(side) == X.shape[1]:
        raise ValueError("Every column of X is a side variable. Leave at least one as a response.")
    responses = np.arange(X.shape[1])
    if only is not None:
        responses = np.concatenate(
            [column_positions(each, names, X.shape[1], what) for what, each in only.items()]
        )
    responses = np.setdiff1d(responses, side)
    if len(responses) == 0:
        raise ValueError("No response column is selected. Give at least one.")
    layout = Layout(names, X.shape[1], responses, side, [])
    layout.levels.extend(_levels(_column(X, position), layout.name(position)) for position in side)
    return layout


def _column(X: Table, position: int) -> Any:
    return _safe_indexing(X, int(position), axis=1)


def _levels(column: Any, name: str) -> NDArray[Any] | None:
    values = np.asarray(column)
    values = values[~is_missing(values)]
    if str(column.dtype) != "category" and _is_quantity(values):
        return None
    levels, _ = encode_labels(values, f"Side variable {name}")
    if len(levels) > _MAX_LEVELS:
        raise ValueError(
            f"Side variable {name} has {len(levels)} categories, and at most {_MAX_LEVELS} are "
            "supported. If it names wells or subjects, pass it as groups instead."
        )
    return levels


def _is_quantity(values: NDArray[Any]) -> bool:
    """Whether these are measurements rather than names.

    Whole numbers can be either. Reading batch numbers as a quantity would let the batches pass
    for information, while the opposite mistake only loosens the bound. So they are names unless
    there are very many, or many of which some are rare, as in the tails of a measurement.
    """
    if values.dtype.kind in "mM":
        return False
    try:
        distinct, counts = np.unique(values.astype(float), return_counts=True)
    except (TypeError, ValueError):
        return False
    if np.any(distinct % 1):  # As text, "2.1" may well be plate 2, well 1.
        return not isinstance(values[0], str) or len(distinct) > _MAX_NUMBERED_LEVELS
    if len(distinct) <= _FEW_LEVELS or isinstance(values[0], str):
        return False
    return bool(len(distinct) > _MAX_NUMBERED_LEVELS or np.quantile(counts, 0.1) < 5)


def _encode(column: Any, levels: NDArray[Any] | None) -> Floats:
    values = np.asarray(column)
    present = ~is_missing(values)
    encoded = np.full((len(values), 1 if levels is None else max(len(levels), 1)), np.nan)
    if levels is None:
        encoded[present, 0] = values[present].astype(float)
    elif len(levels):
        matches = values[present, None] == levels
        # A level that fit never saw is treated as the average of those that it did.
        encoded[present] = np.where(matches.any(axis=1, keepdims=True), matches, 1 / len(levels))
    return encoded


def _numbers(responses: Table, layout: Layout) -> Floats:
    try:
        return check_array(responses, dtype=np.float64, order="C", ensure_all_finite=False)
    except TypeError as error:
        if "NAType" not in str(error):
            raise
        values = np.array(responses, dtype=object)  # It holds pandas' NA among Python objects.
        values[is_missing(values.ravel()).reshape(values.shape)] = np.nan
        return _numbers(values, layout)
    except ValueError as error:
        for offset, position in enumerate(layout.responses):
            values = np.asarray(_column(responses, offset))
            if values.dtype.kind in "OUS":
                try:
                    values[~is_missing(values)].astype(float)
                except ValueError as cause:
                    raise ValueError(
                        f"Column {layout.name(position)} of X is not numeric ({cause}). Drop it, "
                        "or name it in side_variables to condition on it."
                    ) from error
        raise
