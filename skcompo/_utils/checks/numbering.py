"""Refusing columns that number the rows, and what all the checks of columns share."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.tables import column_names, is_frame, take_columns, to_dense
from skcompo._utils.typing import Booleans, Floats, Integers, Table

FIRST_ROWS = 64
FEWEST_ROWS = 5  # In fewer, small whole numbers show any pattern by chance.
LOG_NEGLIGIBLE_CHANCE = np.log(1e-9)
_NO_NAME = re.compile(r"Unnamed: \d+.*|\s*")
_NUMBERING_NAME = re.compile(
    r"(.*[ _.])?id|index|label|level_\d+|__index_level_\d+__|\.\.\.\d+"
    r"|(cell|track|object|image|frame|field|fov|well|plate|replicate|sample|subject|row)"
    r"[ _.]?(id|index|idx|label|number|num|no|nr)?",
    re.IGNORECASE,
)
_DROP_INDEX = "Drop it, or make it the index, as pandas.read_csv(file, index_col=0) does."


def check_columns_are_named(X: Table, columns: Integers | None = None) -> None:
    """Raise if one of these columns of a frame had an empty header in its file."""
    names = column_names(X, columns) if is_frame(X) else []
    for k in matching_columns(_NO_NAME, names):
        raise ValueError(
            f"Column {names[k]!r} has no name of its own, as happens to a saved index, or after a "
            f"comma at the end of each line. {_DROP_INDEX} If it holds data, name it."
        )


def first_rows(numbers: Table) -> Floats:
    """Fewer of a table so wide that they would take much memory."""
    return to_dense(numbers[: max(min(FIRST_ROWS, 2**22 // numbers.shape[1]), 2 * FEWEST_ROWS)])


def matching_columns(pattern: re.Pattern[str], names: list[Hashable]) -> list[int]:
    """The columns whose label, or its first level, matches."""
    firsts = (name[0] if isinstance(name, tuple) and name else name for name in names)
    return [k for k, name in enumerate(firsts) if isinstance(name, str) and pattern.fullmatch(name)]


def refuse_numbering(
    numbers: Table,
    head: Floats,
    is_whole: Booleans,
    names: list[Hashable],
    way_out: str,
    codes: Integers | None = None,
) -> None:
    """Refuse a saved index, a row counter, or a column of identifiers."""
    if not is_whole.any():
        return
    for k in matching_columns(_NUMBERING_NAME, names):
        if is_whole[k]:
            raise ValueError(
                f"Column {names[k]!r} holds whole numbers, and by its name they number the rows, "
                f"cells or samples. {_DROP_INDEX} If it holds data, rename it."
            )
    n_rows = numbers.shape[0]
    if n_rows < 2 * FEWEST_ROWS:
        return
    is_distinct = np.diff(np.sort(head, axis=0), axis=0).all(axis=0)
    is_crowded = np.ptp(head, axis=0) < n_rows**2 / (-2 * LOG_NEGLIGIBLE_CHANCE) + 2 * n_rows
    suspects = np.flatnonzero(is_whole & (_counts_up(head) | (is_distinct & is_crowded)))
    if not len(suspects):
        return
    values = to_dense(take_columns(numbers, suspects))
    is_counter = _counts_up(values) | [_never_repeats(column) for column in values.T]
    if codes is not None:  # In a noiseless channel, the response counts up if the input does.
        is_counter &= ~is_constant_within(values, codes)
    if 0 < is_counter.sum() < len(names):  # If every column does, they are ranks, or an exercise.
        raise ValueError(
            f"Column {names[suspects[is_counter][0]]!r} counts the rows, as a saved index does. "
            f"{_DROP_INDEX} {way_out}"
        )


def is_constant_within(values: NDArray[Any], codes: Integers) -> Any:
    """Whether rows with the same code have the same value; one answer a column, for a table."""
    some_row = np.zeros(codes.max() + 1, dtype=np.intp)
    some_row[codes] = np.arange(len(codes))
    return np.all(values == values[some_row[codes]], axis=0)


def _counts_up(values: Floats) -> Booleans:
    """Which columns rise by 1 from row to row, apart from a few skips or fresh starts."""
    return np.asarray(np.mean(np.diff(values, axis=0) == 1, axis=0) > 0.9)


def _never_repeats(column: Floats) -> bool:
    """Whether these are whole numbers in so narrow a range that measured ones would have ties."""
    span = np.ptp(column) + 1
    if not span >= len(column) or np.any(column % 1):
        return False
    log_chance = np.log1p(-np.arange(len(column)) / span).sum()  # As in the birthday problem.
    return bool(log_chance < LOG_NEGLIGIBLE_CHANCE and len(np.unique(column)) == len(column))
