"""Choosing columns whose labels may hold markers and times.

This adds to the rule of ``find_columns``. A marker's name selects all its times, and a time all its
markers. Where the times are numbers, a number is a time. Where they are text such as "t15", a
selection that would mean other columns as positions than as times is refused.
"""

from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from skcompo._utils.columns import Lookup, find_columns, list_items
from skcompo._utils.labels import NUMBER, as_objects, as_times, show_label, without_commas
from skcompo._utils.tables import column_labels
from skcompo._utils.times import are_only_numbered, read_column_times, read_numbers_of_times
from skcompo._utils.typing import Floats, Integers, Table


def find_responses(selection: Any, X: Table, side: Integers | None, what: str) -> Integers:
    """As ``find_columns``. The labels of the columns at the positions ``side`` hold no times.

    ``side`` is None while those are being chosen. Not every label is then a response's, so a
    number that is no time may be a position.
    """
    names = column_labels(X)
    if names is None or selection is None:
        return find_columns(selection, names, X.shape[1], what)
    if isinstance(selection, slice):
        has_ends = selection.start is not None or selection.stop is not None
        return _Columns(X, names, side, what, strict=has_ends).find_slice(selection)
    items = list_items(selection, names)
    if all(isinstance(item, bool | np.bool_) for item in items):
        return find_columns(items, names, len(names), what)
    columns = _Columns(X, names, side, what, strict=any(map(_is_number, items)))
    positions = [position for item in items for position in columns.find(item)]
    return np.array(list(dict.fromkeys(positions)), dtype=np.intp)


class _Columns:
    """The marker and the time of each column of one table.

    Attributes
    ----------
    order : ndarray of shape (n_columns,)
        The columns, with those of each marker put in order of time.
    times : ndarray of shape (n_columns,)
        NaN for a column that is not part of a series.
    level : int or None
        Which level of a MultiIndex is the time.
    time_labels : ndarray of shape (n_columns,)
        The level of each label that holds the time, or else the whole label.
    numbers : ndarray of shape (n_columns,) or None
        The number that stands for each column's time, or NaN. None if its unit would be unclear.
    are_numbers : bool
        Whether the times are written as bare numbers, which then leave no room for positions.
    """

    def __init__(
        self, X: Table, names: list[Any], side: Integers | None, what: str, *, strict: bool
    ) -> None:
        self.names, self.what, self.order = names, what, np.arange(len(names))
        self.lookup = Lookup(names, len(names), what)
        self.times, self.time_labels = np.full(len(names), np.nan), as_objects(names)
        self.numbers: Floats | None = self.times.copy()
        self.are_numbers = False
        self.markers: list[tuple[Any, ...]] = [()] * len(names)
        rest = np.setdiff1d(self.order, [] if side is None else side)
        found = read_column_times([names[k] for k in rest], X, guess=False, strict=strict)
        self.level = None if found is None else found.level
        if found is None:
            return
        for marker, name in enumerate(found.marker_names):
            own = np.flatnonzero((found.markers == marker) & ~np.isnan(found.times))
            for position in rest[own]:
                self.markers[position] = (name,)
            if len(own) > 1:  # One label such as "CD1d" makes no series.
                self.times[rest[own]] = found.times[own]
                self.order[rest[own]] = rest[own[np.argsort(found.times[own], kind="stable")]]
        if found.level is not None:
            self.time_labels[rest] = as_objects(names[k][found.level] for k in rest)
        in_series = ~np.isnan(self.times)
        labels = self.time_labels[in_series]
        if len(labels) and as_times(labels) is None and not are_only_numbered(labels):
            if (numbers := read_numbers_of_times(labels)) is None:
                self.numbers = None
                return
            self.numbers[in_series] = numbers
            bare = without_commas(labels[~np.isnan(numbers)])
            is_bare = all(_is_number(each) or NUMBER.fullmatch(each.strip()) for each in bare)
            # The text "0", "1", "2" is what a file makes of a table without labels.
            is_count = found.level is None and np.array_equal(numbers, np.flatnonzero(in_series))
            if is_count and self.lookup.numbers:  # Its times are its positions.
                self.numbers[:] = np.nan
            self.are_numbers = is_bare and not is_count and side is not None

    def find(self, item: Any) -> Integers:
        """The columns that one label, marker, time or position stands for."""
        if _is_number(item):
            return self._find_number(item)
        try:
            return np.array(self.lookup.find(item))
        except ValueError:
            if isinstance(item, str) or not np.iterable(item):
                levels = (each if isinstance(each, tuple) else () for each in self.names)
                pairs = zip(levels, self.markers, strict=True)
                matches = np.flatnonzero([item in own + marker for own, marker in pairs])
                if len(matches):
                    return matches
            raise

    def find_slice(self, selection: slice) -> Integers:
        """A slice between times runs along time. A pivot puts "t120" before "t15"."""
        ends = [end for end in (selection.start, selection.stop) if end is not None]
        numbers = [end for end in ends if _is_number(end) and not self._counts_from_the_end(end)]
        if numbers and self._has_numbers:
            # In (time, marker) columns, those of one time need not be side by side.
            if not all(map(self._is_label, numbers)) or (self.level == 0 and self.are_numbers):
                return self._slice_by_numbers(selection, numbers)
            if self.level and all(number in self.time_labels.tolist() for number in numbers):
                self._refuse_both(selection)
        if any(end in self.time_labels.tolist() and not self._is_label(end) for end in ends):
            return self._slice_of_times(selection, self.time_labels)
        if not any(map(self._is_label, ends)):
            return self.lookup.find_slice(selection)
        names = [self.names[position] for position in self.order]
        return self.order[find_columns(selection, names, len(names), self.what)]

    def _find_number(self, number: Any) -> Integers:
        is_label = self._is_label(number)
        at_time = np.flatnonzero([] if self.numbers is None else self.numbers == number)
        is_position = _is_position(number, len(self.names) - 1)
        if not (is_label or is_position) and len(at_time):
            return at_time
        # A position is still the way to a column that has no time.
        is_time = (self.are_numbers or self.numbers is None) and not is_label
        is_time = is_time and not (is_position and np.isnan(self.times[number]))
        if is_time and len(at_time):
            return at_time
        if is_time and number >= 0:
            self._refuse_number(number)
        by_rule = np.array(self.lookup.find(number))
        if len(at_time) and not np.array_equal(at_time, by_rule):
            self._refuse_both(number)
        return by_rule

    def _slice_by_numbers(self, selection: slice, numbers: list[Any]) -> Integers:
        keys = np.full(len(self.names), np.nan) if self.numbers is None else self.numbers
        off_grid = [number for number in numbers if number not in keys]
        if all(_is_position(number, len(self.names)) for number in numbers):
            by_position = np.arange(len(self.names))[selection]
            is_timeless = len(by_position) and np.isnan(self.times[by_position]).all()
            if is_timeless and off_grid:
                return self.lookup.find_slice(selection)
            if is_timeless or not (self.are_numbers or self.numbers is None):
                by_time = None if off_grid else self._slice_of_times(selection, keys)
                if by_time is None or not np.array_equal(by_time, by_position):
                    self._refuse_both(selection)
        if off_grid:
            self._refuse_number(off_grid[0])
        return self._slice_of_times(selection, keys)

    def _slice_of_times(self, selection: slice, keys: Any) -> Integers:
        """The columns of every marker from one time to another, which ``keys`` call by name."""
        times = np.unique(self.times[~np.isnan(self.times)])

        def place(end: Any, *, is_stop: bool) -> int | None:
            at = self.times[[key == end for key in keys]]
            if end is None or (not len(at) and self._counts_from_the_end(end)):
                return None if end is None else int(end)
            if not len(at) or np.isnan(at[0]):
                self._refuse_number(end)
            rank = int(np.searchsorted(times, at[0]))
            rank += int(np.sign(selection.step or 1)) * is_stop
            return None if rank < 0 else rank

        start, stop = place(selection.start, is_stop=False), place(selection.stop, is_stop=True)
        return self.order[np.isin(self.times[self.order], times[start : stop : selection.step])]

    @property
    def _has_numbers(self) -> bool:
        return self.numbers is None or not np.isnan(self.numbers).all()

    def _counts_from_the_end(self, end: Any) -> bool:
        """A negative number does, unless it lies among the times."""
        numbers = self.times if self.numbers is None else self.numbers
        return isinstance(end, Integral) and end < np.nanmin(np.append(numbers, 0))

    def _is_label(self, item: Any) -> bool:
        return bool(self.lookup.with_label(item))

    def _refuse_number(self, number: Any) -> NoReturn:
        labels = list(dict.fromkeys(self.time_labels[self.order[~np.isnan(self.times)]]))
        shown = ", ".join(map(show_label, labels[:5])) + ", ..." * (len(labels) > 5)
        raise ValueError(
            f"{self.what} holds {show_label(number)}, which is no column of X and none of its "
            f"times ({shown}). Give a time as the labels have it or, to choose by position, pass "
            "X.columns[positions]."
        )

    def _refuse_both(self, selection: Any) -> NoReturn:
        raise ValueError(
            f"{self.what} holds {show_label(selection)}, which could mean times or other columns, "
            "by position or by name. Give the columns' labels, as in X.columns[positions], or "
            "times as decimal numbers, as in slice(0.0, 15.0)."
        )


def _is_number(item: Any) -> bool:
    return isinstance(item, Real) and not isinstance(item, bool | np.timedelta64)


def _is_position(number: Any, largest: int) -> bool:
    return isinstance(number, Integral) and -largest - 1 <= int(number) <= largest
