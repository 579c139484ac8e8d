"""Turning the user's table into numbers: responses first, then the encoded side variables."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.checks import check_columns_are_named, check_distinct_labels
from skcompo._utils.columns import find_columns
from skcompo._utils.labels import (
    as_times,
    encode_labels,
    fill_masked,
    is_missing,
    show_label,
)
from skcompo._utils.storage import stored_record
from skcompo._utils.tables import (
    as_table,
    column_labels,
    match_columns,
    read_numbers,
    take_column,
    to_dense,
)
from skcompo._utils.times import read_column_times
from skcompo._utils.typing import Floats, Integers, Table
from skcompo.information._selections import find_responses

# A side variable of whole numbers is a category if it has at most the first number of levels, and a
# quantity if it has more than the second.
_FEW_LEVELS, _MAX_NUMBERED_LEVELS = 20, 100
# In between, it is a quantity if this share of its levels has fewer than this many cells each.
_RARE_LEVELS_SHARE, _RARE_LEVEL_CELLS = 0.1, 5
# Each category becomes a column, which the classifier multiplies by the responses.
_MAX_LEVELS = 400
_DROP_OR_CONDITION = (
    "Drop the column, name it in side_variables to condition on it or, if it is a response, "
    "convert it to numbers."
)
_KINDS = {"M": "dates", "m": "durations", "O": "numbers or text"}


@stored_record("layout")
@dataclass(frozen=True)
class Layout:
    """What each column of the user's table is.

    Attributes
    ----------
    names : list or None
        The column labels, if the table has any.
    n_columns : int
    responses, side : ndarray of int
        The positions of the responses and of the side variables.
    levels : list
        The categories of each side variable, or None for one that is a quantity.
    origins : dict
        The earliest value of each side variable that holds times, by position.
    markers, times : ndarray of shape (n_responses,) or None
        The number of each response's marker, and its time, which is NaN for a measurement that
        belongs to no series. Both are None if the labels do not read as times.
    cell_shape : (n_times, n_markers) or None
        Set if X was an array of tracks. Its columns are then those of ``X.reshape(n_cells, -1)``.
    """

    names: list[Any] | None
    n_columns: int
    responses: Integers
    side: Integers
    levels: list[NDArray[Any] | None]
    origins: dict[int, Any] = field(default_factory=dict)
    markers: Integers | None = None
    times: Floats | None = None
    cell_shape: tuple[int, int] | None = None

    def name(self, position: int) -> str:
        """A column as messages quote it."""
        if self.cell_shape is not None:
            return "[:, {}, {}]".format(*divmod(position, self.cell_shape[1]))
        return show_label(position if self.names is None else self.names[position])

    def find(self, X: Table, selection: Any, what: str) -> Integers:
        """The positions of the columns of X that the argument ``what`` selects.

        Of an array of tracks it selects markers, each with all its times.
        """
        if self.cell_shape is None:
            return find_responses(selection, X, self.side, what)
        grid = np.arange(self.n_columns).reshape(self.cell_shape)
        try:
            return grid[:, find_columns(selection, None, grid.shape[1], what)].ravel()
        except ValueError as error:
            raise ValueError(
                f"X has the shape (cells, times, markers), so {what} selects markers by position, "
                f"from 0 to {grid.shape[1] - 1}, and it is {selection!r}. To select times, pass a "
                "table with (marker, time) columns."
            ) from error

    def with_responses(self, chosen: Integers) -> "Layout":
        """The layout of only these responses, which are given by their positions among them."""
        layout = replace(self, responses=self.responses[chosen])
        if self.markers is None or self.times is None:
            return layout
        return replace(layout, markers=self.markers[chosen], times=self.times[chosen])

    def series(self) -> list[Integers]:
        """Each marker's responses, from earliest to latest, by their positions among the responses.

        A measurement without a time is a series of one. If the labels do not read as times at all,
        the responses are taken as one series from left to right.
        """
        if self.markers is None or self.times is None:
            return [np.arange(len(self.responses))]
        order = np.lexsort((self.times, self.markers))
        return np.split(order, np.flatnonzero(np.diff(self.markers[order])) + 1)

    def grids(self) -> list[Integers]:
        """The series that share their times, side by side, each of shape (n_times, n_markers)."""
        by_times: dict[bytes, list[Integers]] = {}
        for own in self.series():
            key = b"" if self.times is None else self.times[own].tobytes()
            by_times.setdefault(key, []).append(own)
        return [np.column_stack(each) for each in by_times.values()]


class ResponseArray(np.ndarray[Any, Any]):
    """The numbers that a classifier is given, which remember their ``layout``.

    To most classifiers this is a plain array. ``ResponseClassifier`` looks at the layout to learn
    which columns are which marker, time or side variable. Any array computed from this one, even a
    slice of it, has no layout.
    """

    layout: Layout | None = None

    @classmethod
    def of(cls, numbers: Floats, layout: Layout) -> "ResponseArray":
        array = numbers.view(cls)
        array.layout = layout
        return array

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle as a plain array, in case a classifier keeps one."""
        return np.asarray(self).__reduce_ex__(protocol)


def flatten_tracks(X: Any) -> tuple[Table, tuple[int, int] | None]:
    """X as a table, and the shape of one cell if it was an array (n_cells, n_times, n_markers)."""
    is_nested = isinstance(X, list | tuple) and len(X) and type(X[0]) in (list, tuple)
    if (1 + np.ndim(X[0]) if is_nested else getattr(X, "ndim", 2)) != 3:
        return as_table(X), None
    tracks = fill_masked(X)
    n_cells, n_times, n_markers = tracks.shape
    return tracks.reshape(n_cells, n_times * n_markers), (n_times, n_markers)


def read_table(
    estimator: Any,
    X: Table,
    side_variables: Any = None,
    layout: Layout | None = None,
    *,
    only: dict[str, Any] | None = None,
) -> tuple[Floats, Layout]:
    """Read the user's table, or array of tracks.

    Parameters
    ----------
    estimator : estimator
        It learns the columns of X if there is no ``layout``, and otherwise checks them.
    X : table of shape (n_cells, n_columns), or array of shape (n_cells, n_times, n_markers)
    side_variables : selection of columns
    layout : Layout, optional
        That of the table that the estimator was fitted to.
    only : dict, optional
        Maps names of arguments to selections of columns. Other responses are then not read.

    Returns
    -------
    numbers : ndarray of shape (n_cells, n_responses + n_side_columns)
        The responses and then the encoded side variables, with gaps as NaN or inf.
    layout : Layout
    """
    X, cell_shape = flatten_tracks(X)
    if layout is not None:
        _check_same_shape(cell_shape, layout.cell_shape, X.shape[1], layout.n_columns)
    match_columns(estimator, X, reset=layout is None)
    if layout is None:
        layout = _learn_layout(X, cell_shape, side_variables, only)
        check_columns_are_named(X, layout.responses)
    responses = read_numbers(X, layout.responses, estimator=estimator, cure=_DROP_OR_CONDITION)
    blocks = [np.ascontiguousarray(to_dense(responses))]
    for position, levels in zip(layout.side, layout.levels, strict=True):
        blocks.append(_encode(_side_values(take_column(X, position), position, layout), levels))
    return np.hstack(blocks) if len(layout.side) else blocks[0], layout


def _check_same_shape(
    found: tuple[int, int] | None, fitted: tuple[int, int] | None, n_found: int, n_fitted: int
) -> None:
    """With several markers, a table and an array of tracks may order their columns differently."""
    if (found or fitted) and (found or (n_found, 1)) != (fitted or (n_fitted, 1)):
        raise ValueError(
            f"Each cell of X has the shape {found or (n_found,)}, but in fit it had "
            f"{fitted or (n_fitted,)}. Pass the same times and markers, in the same form."
        )


def _learn_layout(
    X: Table, cell_shape: tuple[int, int] | None, side_variables: Any, only: dict[str, Any] | None
) -> Layout:
    names, n_columns = column_labels(X), X.shape[1]
    if cell_shape is not None and side_variables is not None:
        raise ValueError(
            "X has the shape (cells, times, markers), which leaves no column for side_variables. "
            "Pass a table with (marker, time) columns, and add the side variables to it."
        )
    side = find_columns(side_variables, names, n_columns, "side_variables")
    if len(side) == n_columns > 0:
        raise ValueError("Every column of X is a side variable. Leave at least one as a response.")
    responses = np.setdiff1d(np.arange(n_columns), side)
    layout = Layout(names, n_columns, responses, side, [], cell_shape=cell_shape)
    if names is None:
        frames, markers = np.divmod(np.arange(len(responses)), cell_shape[1] if cell_shape else 1)
        layout = replace(layout, markers=markers, times=frames.astype(float))
    elif found := read_column_times([names[position] for position in responses], X, guess=True):
        layout = replace(layout, markers=found.markers, times=found.times)
    if only is not None:
        chosen = np.concatenate([layout.find(X, each, what) for what, each in only.items()])
        layout = layout.with_responses(np.flatnonzero(np.isin(responses, chosen)))
        if len(layout.responses) == 0:
            raise ValueError("No response column is selected. Give at least one.")
    for position in side:
        column = take_column(X, position)
        dates = as_times(np.asarray(column))
        values = np.asarray(column) if dates is None else dates
        values = values[~is_missing(values)]
        if dates is not None and len(values):
            layout.origins[position] = values.min()
        is_quantity = str(column.dtype) != "category" and _is_quantity(values)
        layout.levels.append(None if is_quantity else _levels(values, layout.name(position)))
    return layout


def _side_values(column: Any, position: int, layout: Layout) -> NDArray[Any]:
    """A side variable as an array.

    Times become NumPy's datetime64 or timedelta64 if they are categories, and seconds since the
    earliest time in ``fit`` if they are a quantity.
    """
    values = np.asarray(column)
    times, origin = as_times(values), layout.origins.get(position)
    if is_missing(values).all():
        return np.full(len(values), np.nan)
    kind, fitted = (_KINDS[getattr(each, "dtype", np.dtype("O")).kind] for each in (times, origin))
    if kind != fitted:
        raise ValueError(
            f"Side variable {layout.name(position)} holds {kind}, but held {fitted} in fit. "
            "Give it the same type."
        )
    if times is None:
        return values
    if layout.levels[layout.side.tolist().index(position)] is not None:
        return times
    # Counted from 1970, the seconds of one experiment would be lost to single precision.
    return np.asarray((times - origin) / np.timedelta64(1, "s"))


def _levels(values: NDArray[Any], name: str) -> NDArray[Any]:
    levels, _ = encode_labels(values, f"Side variable {name}")
    check_distinct_labels(levels, f"Side variable {name}")
    if len(levels) > _MAX_LEVELS:
        raise ValueError(
            f"Side variable {name} has {len(levels)} categories, and at most {_MAX_LEVELS} are "
            "supported. If it names wells or subjects, pass it as groups instead."
        )
    return levels


def _is_quantity(values: NDArray[Any]) -> bool:
    """Whether a side variable is a quantity rather than a category.

    Whole numbers can be either. Reading batch numbers as a quantity would let the batches pass for
    information, while the opposite mistake only loosens the bound. So they are categories unless
    they have very many levels, or many with some of them rare, as in the tails of a measurement.
    Times go by the same rule: a few dates are batches, and times of acquisition are a quantity.
    """
    if values.dtype.kind in "mM":
        values = values.astype(np.int64)
    try:
        distinct, counts = np.unique(values.astype(float), return_counts=True)
    except (TypeError, ValueError):
        return False
    if np.any(distinct % 1):  # As text, "2.1" may well be plate 2, well 1.
        return not isinstance(values[0], str) or len(distinct) > _MAX_NUMBERED_LEVELS
    if len(distinct) <= _FEW_LEVELS or isinstance(values[0], str):
        return False
    has_rare_levels = np.quantile(counts, _RARE_LEVELS_SHARE) < _RARE_LEVEL_CELLS
    return bool(len(distinct) > _MAX_NUMBERED_LEVELS or has_rare_levels)


def _encode(values: NDArray[Any], levels: NDArray[Any] | None) -> Floats:
    """A 0/1 column for each level, or one column for a quantity. A missing value gives NaN."""
    present = ~is_missing(values)
    encoded = np.full((len(values), 1 if levels is None else max(len(levels), 1)), np.nan)
    if levels is None:
        encoded[present, 0] = values[present].astype(float)
    elif len(levels) and present.any():
        matches = values[present, None] == levels
        # A level that fit never saw is treated as the average of those that it did.
        encoded[present] = np.where(matches.any(axis=1, keepdims=True), matches, 1 / len(levels))
    return encoded
