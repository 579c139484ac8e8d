"""Choosing among response columns whose labels hold markers and times.

This adds three things to the rule of ``find_columns``. A marker's name selects all its times, and a
time all its markers. A slice runs along time. And where times are bare numbers, a number is a time.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn, Self

import numpy as np

from skcompo._utils.columns import Lookup, find_columns, list_items
from skcompo._utils.labels import NUMBER, show_label
from skcompo._utils.tables import column_labels
from skcompo._utils.times import read_column_times
from skcompo._utils.typing import Floats, Integers, Table


def find_responses(selection: Any, X: Table, side: Integers, what: str) -> Integers:
    """As ``find_columns``. The columns at the positions ``side`` are not read as times."""
    names, is_slice = column_labels(X), isinstance(selection, slice)
    tracks = None
    if names is not None and selection is not None and not (is_slice and selection == slice(None)):
        tracks = _Tracks.read(X, names, side, what, needs_order=is_slice)
    if tracks is None:
        return find_columns(selection, names, X.shape[1], what)
    if is_slice:
        return tracks.find_slice(selection)
    items = list_items(selection, tracks.lookup.labels)
    if all(isinstance(item, bool | np.bool_) for item in items):
        return find_columns(items, names, X.shape[1], what)
    positions = [position for item in items for position in tracks.find(item)]
    return np.array(list(dict.fromkeys(positions)), dtype=np.intp)


@dataclass(frozen=True)
class _Tracks:
    """The markers and times of a table's columns.

    Attributes
    ----------
    lookup : Lookup
        Of the whole labels.
    times : ndarray of shape (n_columns,)
        NaN for a column that is not part of a series.
    order : ndarray of shape (n_columns,)
        The columns, with those of each marker put in order of time.
    time_of : dict
        The time that each bare number, or each label in the time level of a MultiIndex, stands for.
    columns_of : dict
        The columns of each marker, by its name.
    level : int or None
        Which level of a MultiIndex is the time.
    """

    lookup: Lookup
    times: Floats
    order: Integers
    time_of: dict[Any, float]
    columns_of: dict[Any, list[int]]
    level: int | None

    @classmethod
    def read(
        cls, X: Table, names: list[Any], side: Integers, what: str, *, needs_order: bool
    ) -> Self | None:
        """None if the labels hold no times."""
        order, times = np.arange(len(names)), np.full(len(names), np.nan)
        responses = np.setdiff1d(order, side)
        found = read_column_times([names[k] for k in responses], X, guess=False, strict=needs_order)
        if found is None:
            return None
        times[responses] = found.times
        columns_of: dict[Any, list[int]] = {}
        for marker, name in enumerate(found.marker_names):
            own = responses[(found.markers == marker) & ~np.isnan(found.times)]
            order[own] = own[np.argsort(times[own], kind="stable")]
            for each in name if isinstance(name, tuple) else [name]:
                columns_of.setdefault(each, []).extend(own.tolist())
        time_of = {}
        # The labels 0, 1, 2, ... are what a table without labels gets, so they remain positions.
        if not (found.level is None and np.array_equal(found.times, responses)):
            for position in np.flatnonzero(~np.isnan(times)):
                label = names[position] if found.level is None else names[position][found.level]
                if isinstance(label, str) and NUMBER.fullmatch(label.strip()):
                    time_of[float(label)] = times[position]
                if _is_number(label) or found.level is not None:
                    time_of[label] = times[position]
        return cls(Lookup(names, len(names), what), times, order, time_of, columns_of, found.level)

    def find(self, item: Any) -> list[int]:
        """The columns that one time, label, position or marker stands for."""
        if self._is_time(item):
            return np.flatnonzero(self.times == self.time_of[item]).tolist()
        if isinstance(item, str) and self.columns_of.get(item) and not self.lookup.with_label(item):
            return self.columns_of[item]
        return self.lookup.find(item)

    def find_slice(self, selection: slice) -> Integers:
        """A slice between labels runs along time, although a pivot puts "t120" before "t15"."""
        ends = [end for end in (selection.start, selection.stop) if end is not None]
        if any(map(self._is_time, ends)):
            return self._find_slice_of_times(selection)
        lookup = self.lookup
        if any(map(lookup.with_label, ends)):
            names = [lookup.labels[position] for position in self.order]
            return self.order[find_columns(selection, names, len(names), lookup.what)]
        for end in ends:
            if _is_number(end) and end > len(self.times):  # Too late for a position.
                self._refuse(end, "is beyond the last position. Give a time as the labels have it")
        return lookup.find_slice(selection)

    def _find_slice_of_times(self, selection: slice) -> Integers:
        """Every marker's columns from one time to another, with both ends included."""
        times = np.unique(self.times[~np.isnan(self.times)])
        step = 1 if selection.step is None else selection.step

        def place(end: Any, past: int) -> int | None:
            if end is None or (_is_number(end) and not self._is_time(end)):
                return end
            if not self._is_time(end):
                self._refuse(end, "is no time, unlike the slice's other end. Give two times")
            rank = int(np.searchsorted(times, self.time_of[end])) + past
            return None if rank < 0 else rank

        chosen = slice(place(selection.start, 0), place(selection.stop, int(np.sign(step))), step)
        return self.order[np.isin(self.times[self.order], times[chosen])]

    def _is_time(self, item: Any) -> bool:
        """Whether it means a time. A number that should be one, or is also a marker, is refused."""
        is_time = isinstance(item, Hashable) and item in self.time_of
        if self.level and self.lookup.with_label(item):
            if is_time:
                self._refuse(item, "is both a marker and a time. Give (marker, time) labels")
            return False
        if not is_time and _is_number(item) and any(map(_is_number, self.time_of)):
            counts_from_the_end = item < min(np.nanmin(self.times), 0)
            if not counts_from_the_end:
                self._refuse(item, "is no column of X and none of its times. Give a time")
        return bool(is_time)

    def _refuse(self, item: Any, problem: str) -> NoReturn:
        raise ValueError(
            f"{self.lookup.what} holds {show_label(item)}, which {problem} or, to choose by "
            "position, pass X.columns[positions]."
        )


def _is_number(item: Any) -> bool:
    return isinstance(item, Real) and not isinstance(item, bool | np.timedelta64)
