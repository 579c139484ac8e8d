"""The one rule by which any argument chooses columns of a table.

- A label means the column that has it. It may also be given as text, as in "3" for the label 3,
  and it may be the first level of a MultiIndex.
- A whole number that is not a label is a position. But where some label is a number that could be
  a position, such as the times 0, 10, 20, only negative numbers are positions.
- A list holds labels and positions. A mask has a boolean for each column.
- A slice includes its end if that is a label, as with ``.loc`` in pandas.
"""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.labels import show_label
from skcompo._utils.typing import Integers

KEEPING_LABELS = (
    "In a Pipeline, labels reach later steps only after pipeline.set_output(transform='pandas')."
)

Labels: TypeAlias = Sequence[Any] | NDArray[Any] | None


def find_columns(selection: Any, labels: Labels, n_columns: int, what: str) -> Integers:
    """The positions of the chosen columns, each once, in the order in which they were chosen.

    Parameters
    ----------
    selection : label, position, list of those, slice, mask or None
        None chooses no column. A label that several columns share chooses them all.
    labels : sequence of shape (n_columns,) or None
        The table's column labels, if it has any.
    n_columns : int
    what : str
        The name of the user's argument, for error messages.
    """
    if selection is None:
        return np.array([], dtype=np.intp)
    lookup = Lookup(labels, n_columns, what)
    if isinstance(selection, slice):
        return lookup.find_slice(selection)
    items = list_items(selection, lookup.labels)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_columns:
            raise ValueError(
                f"{what} is a mask of length {len(items)}. Give it an entry for each of the "
                f"{n_columns} columns of X."
            )
        return np.flatnonzero(items)
    positions = [position for item in items for position in lookup.find(item)]
    return np.array(list(dict.fromkeys(positions)), dtype=np.intp)


def list_items(selection: Any, labels: Sequence[Any]) -> list[Any]:
    """The entries of a selection that is not a slice. A tuple may be one label, or several."""
    if isinstance(selection, tuple) and Lookup(labels, len(labels), "").with_label(selection):
        return [selection]
    return (
        [selection] if isinstance(selection, str) or not np.iterable(selection) else list(selection)
    )


def find_each(items: Iterable[Any], labels: Labels, n_columns: int, what: str) -> Integers:
    """As ``find_columns``, where each label or position must mean exactly one column.

    The result has one position for each item, even if items repeat.
    """
    lookup, positions = Lookup(labels, n_columns, what), []
    for item in items:
        matches = lookup.find(item)
        if len(matches) > 1:
            raise ValueError(
                f"{what} holds {show_label(item)}, which names the {len(matches)} columns at "
                f"positions {matches}. Give them distinct labels, or pass a position."
            )
        positions += matches
    return np.array(positions, dtype=np.intp)


class Lookup:
    """The labels of one table, indexed so that many can be looked up quickly."""

    def __init__(self, labels: Labels, n_columns: int, what: str) -> None:
        self.labels = [] if labels is None else list(labels)
        self.n_columns, self.what = n_columns, what
        self.by_label: dict[tuple[Any, ...], list[int]] = {}
        self.by_text: dict[str, list[int]] = {}
        self.numbers: dict[int, Any] = {}  # The labels that are numbers, by position.
        for position, label in enumerate(self.labels):
            levels = _as_tuple(label)
            for depth in range(1, len(levels) + 1):
                self.by_label.setdefault(levels[:depth], []).append(position)
            self.by_text.setdefault(str(label), []).append(position)
            if isinstance(levels[0], Real):
                self.numbers[position] = levels[0]
        self.numbers_are_labels = any(0 <= each < n_columns for each in self.numbers.values())

    def with_label(self, item: Any) -> list[int]:
        try:
            return self.by_label.get(_as_tuple(item), [])
        except TypeError:  # It is not hashable, so it is no label.
            return []

    def is_position(self, item: Any) -> bool:
        if not _is_whole(item) or self.with_label(item):
            return False
        return bool(item < 0 or not self.numbers_are_labels)

    def find(self, item: Any) -> list[int]:
        if self.is_position(item) and -self.n_columns <= item < self.n_columns:
            return [int(item) % self.n_columns]
        if isinstance(item, np.datetime64 | np.timedelta64):  # Equal times can hash differently.
            matches = [position for position, label in enumerate(self.labels) if label == item]
        else:
            matches = self.with_label(item) or self.by_text.get(str(item), [])
        if matches:
            return matches
        if not self.labels:
            cure = f"X has no labels, so give a position below {self.n_columns}. {KEEPING_LABELS}"
        elif self.numbers_are_labels:
            cure = "These labels are numbers, so a number is a label, not a position."
        else:
            cure = (
                f"Give a label, or a position below {self.n_columns}. If an earlier step of a "
                f"Pipeline drops that column, leave it out here. {KEEPING_LABELS}"
            )
        shown = ", ".join(map(show_label, self.labels[:5])) + ", ..." * (len(self.labels) > 5)
        raise ValueError(
            f"{self.what} holds {show_label(item)}, which is no column of X"
            f"{f' ({shown})' if shown else ''}. {cure}"
        )

    def find_slice(self, selection: slice) -> Integers:
        start, stop, step = selection.start, selection.stop, selection.step
        forward = step is None or step > 0
        # In pandas.DataFrame(array), labels are positions too, and the two kinds of slice differ.
        counted = all(label == position for position, label in self.numbers.items())
        if counted and _is_whole(stop) and self.with_label(stop) == [stop]:
            raise ValueError(
                f"{self.what} is a slice up to {stop}, which is both the name and the position of "
                "a column, so it is not clear whether to include it. Give a list or a range."
            )
        if start is not None and not self._is_slice_position(start, counted):
            start = self._find_adjacent(start)[0 if forward else -1]
        if stop is not None and not self._is_slice_position(stop, counted):
            matches = self._find_adjacent(stop)
            stop = matches[-1] + 1 if forward else (matches[0] - 1 if matches[0] else None)
        return np.arange(self.n_columns)[start:stop:step]

    def _is_slice_position(self, end: Any, counted: bool) -> bool:
        """A slice may end past the last position, unless that end could be a mistaken label."""
        if _is_whole(end) and end >= self.n_columns and not self.with_label(end):
            return counted
        return self.is_position(end)

    def _find_adjacent(self, end: Any) -> list[int]:
        matches = self.find(end)
        if matches[-1] - matches[0] >= len(matches):
            raise ValueError(
                f"{self.what} is a slice that ends at {show_label(end)}, and columns in several "
                "places have that name. Give a list of names or a mask instead."
            )
        return matches


def _is_whole(item: Any) -> bool:
    return isinstance(item, Integral) and not isinstance(item, bool | np.timedelta64)


def _as_tuple(label: Any) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) and label else (label,)
