"""Reading from column labels which marker each column measures, and at what time."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.labels import NUMBER, as_objects, as_times, is_gap, on_a_scale
from skcompo._utils.typing import Floats, Integers

_SECONDS_IN = {"ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_UNIT = r"ms|s|m|d|(?i:secs?|seconds?|mins?|minutes?|h|hrs?|hours?|days?)"
_WITH_UNIT = re.compile(rf"{NUMBER.pattern}[ _]?({_UNIT})(?![A-Za-z])")
_AFTER_A_WORD = re.compile(
    r"(?<![a-z])(?:t|tp|time|timepoint|frame|sec|second|min|minute|hour|day)s?[ _.=]*(-?)"
    r"(\d+\.?\d*)",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d))?")
_NAME_AND_NUMBER = re.compile(r"(.*?[A-Za-z].*?)([ _.]?)(-?)(?<![\d:])(\d+\.?\d*)")


class ColumnTimes(NamedTuple):
    """For each column: the number of its marker, its time, and what to call that time.

    The time is NaN for a column that belongs to no series, which is then a marker of its own.
    """

    markers: Integers
    times: Floats
    labels: NDArray[Any]
    marker_names: list[Any]  # By the marker's number.


class _Reading(NamedTuple):
    """One text label, taken apart."""

    stem: str  # What is left without the time.
    number: float
    unit: float | None = None  # In seconds.
    has_hyphen: bool = False  # Which may be a minus.
    is_marked: bool = True  # Whether a word or a unit says that the number is a time.
    is_set_apart: bool = True  # False for the 3 of "STAT3".


def read_column_times(names: Sequence[Any], table: Any, *, guess: bool) -> ColumnTimes | None:
    """The marker and the time of each of these columns of a table.

    Parameters
    ----------
    names : sequence
        The labels of the columns: numbers, dates, text such as "t15" or "ERK_15min", or the tuples
        of a MultiIndex such as (marker, time).
    table : DataFrame
        Whose columns they are, for the names of its levels.
    guess : bool
        Also take "x1", "x2", ... for times, although they may be markers.

    Returns
    -------
    ColumnTimes or None
        None if no label reads as a time, or if it is unclear which level does.
    """
    labels = as_objects(names)
    if not (all(isinstance(name, tuple) for name in names) and len(set(map(len, names))) == 1):
        stems, times = read_times(labels, guess=guess)
        if np.isnan(times).all():
            return None
        is_one_series = len(set(stems)) == 1
        return _number_markers(stems, times, labels if is_one_series else times)
    levels = [as_objects(level) for level in zip(*names, strict=True)]
    level = _time_level(levels, getattr(table.columns, "names", []), guess=guess)
    if level is None:
        return None
    times = times_or_order(levels[level])
    stems = [name[:level] + name[level + 1 :] for name in names]
    return _number_markers(stems, times, levels[level])


def times_or_order(labels: NDArray[Any]) -> Floats:
    """The times that these labels stand for or, if they name none, the order of first appearance.

    A blank label has the time NaN.
    """
    is_blank = np.array([is_gap(label) or label == "" for label in labels.tolist()], dtype=bool)
    stems, times = read_times(labels[~is_blank], guess=True)
    if np.isnan(times).any() or len(set(stems)) > 1:
        first_seen: dict[Hashable, int] = {}
        times = np.array(
            [first_seen.setdefault(each, len(first_seen)) for each in labels[~is_blank]]
        )
    result = np.full(len(labels), np.nan)
    result[~is_blank] = times
    return result


def number_repeats(keys: Sequence[Hashable]) -> Integers:
    """For each key, how many equal ones came before it."""
    seen: Counter[Hashable] = Counter()
    repeats = []
    for key in keys:
        repeats.append(seen[key])
        seen[key] += 1
    return np.array(repeats, dtype=np.intp)


def read_times(labels: NDArray[Any], *, guess: bool = False) -> tuple[list[Any], Floats]:
    """Each label without its time, and that time as a number, or NaN if it holds none.

    Dates and durations become seconds. Text with units is converted to the smallest of them.
    ``guess`` is as in ``read_column_times``.

    >>> read_times(np.array(["t120", "t15", "area"]))[1]
    array([120.,  15.,  nan])
    >>> read_times(np.array(["ERK 1h", "ERK 30min"]))
    (['ERK', 'ERK'], array([60., 30.]))
    """
    if (dates := as_times(labels)) is not None:
        origin = dates.min() if dates.dtype.kind == "M" else np.timedelta64(0, "s")
        return [""] * len(labels), np.asarray((dates - origin) / np.timedelta64(1, "s"))
    stems, times = labels.tolist(), np.full(len(labels), np.nan)
    by_stem: dict[str, dict[int, _Reading]] = defaultdict(dict)
    for position, label in enumerate(stems):
        if (reading := _take_apart(label)) is not None:
            by_stem[reading.stem][position] = reading
    units = [each.unit for own in by_stem.values() for each in own.values() if each.unit]
    for stem, own in by_stem.items():
        readings = list(own.values())
        # A hyphen is a minus only if other labels of the series do without it.
        has_signs = not all(each.has_hyphen for each in readings)
        numbers = [
            each.number
            * (-1 if has_signs and each.has_hyphen else 1)
            * (each.unit / min(units) if each.unit else 1)
            for each in readings
        ]
        if _is_series(readings, numbers) or (guess and len(own) == len(labels)):
            times[list(own)] = numbers
            for position in own:
                stems[position] = stem
    return stems, times


def _take_apart(label: Any) -> _Reading | None:
    def without(pattern: re.Pattern[str]) -> str:
        return pattern.sub("", label).strip(" _.-")

    if isinstance(label, Real) and not isinstance(label, bool):
        return _Reading("", float(label))
    if not isinstance(label, str):
        return None
    if NUMBER.fullmatch(label.strip()):
        return _Reading("", float(label))
    if clock := _CLOCK.fullmatch(label):
        return _Reading("", float(np.polyval([int(each) for each in clock.groups() if each], 60)))
    if parts := _WITH_UNIT.findall(label):  # There are two in "1h30min".
        sizes = [_SECONDS_IN.get(unit) or _SECONDS_IN[unit[0].lower()] for _, unit in parts]
        total = sum(float(part[0]) * size for part, size in zip(parts, sizes, strict=True))
        has_hyphen = label[: label.index(parts[0][0])].endswith("-")
        return _Reading(without(_WITH_UNIT), total / min(sizes), min(sizes), has_hyphen)
    if found := _AFTER_A_WORD.search(label):
        return _Reading(without(_AFTER_A_WORD), float(found[2]), has_hyphen=bool(found[1]))
    if found := _NAME_AND_NUMBER.fullmatch(label):
        return _Reading(found[1], float(found[4]), None, bool(found[3]), False, bool(found[2]))
    return None


def _is_series(readings: list[_Reading], numbers: list[float]) -> bool:
    """Whether labels with one stem are times, like "ERK_0" and "ERK_5" but not "CD4", "CD8"."""
    if all(each.is_marked for each in readings):
        return True
    counts_up = bool(np.all(np.diff(np.unique(numbers)) == 1))
    is_set_apart = all(each.is_set_apart for each in readings)
    return len(numbers) > 1 and (0 in numbers or (is_set_apart and not counts_up))


def _number_markers(stems: list[Any], times: Floats, labels: NDArray[Any]) -> ColumnTimes:
    """Columns that repeat both a stem and a time, or that have no time, are further markers."""
    repeats = number_repeats(list(zip(stems, times.astype(str), strict=True)))
    number_of: dict[Hashable, int] = {}
    keys = zip(stems, repeats.tolist(), np.isnan(times).tolist(), strict=True)
    markers = np.array([number_of.setdefault(key, len(number_of)) for key in keys], dtype=np.intp)
    is_plain = all(isinstance(label, str) for label in labels) or on_a_scale(labels)
    labels = np.array(labels.tolist()) if is_plain else labels
    return ColumnTimes(markers, times, labels, [key[0] for key in number_of])  # type: ignore[index]


def _time_level(levels: list[NDArray[Any]], titles: Sequence[Any], *, guess: bool) -> int | None:
    """Which level of a MultiIndex is the time: by its name, or else the one that varies as one."""
    named = [k for k, title in enumerate(titles) if _is_called_time(title)]
    filled = [as_objects(each for each in level if each != "") for level in levels]
    varying = {k for k, level in enumerate(filled) if len(set(level)) > 1}
    readable = {k for k, level in enumerate(filled) if not np.isnan(read_times(level)[1]).any()}
    # Text beside a constant number may be markers at one time, or times of one numbered marker.
    for candidates in (named, varying & readable if readable or not guess else varying):
        if len(candidates) == 1:
            return min(candidates)
    return None if varying else max(readable, default=len(levels) - 1)


def _is_called_time(title: Any) -> bool:
    return bool(re.fullmatch(r"time.*|t|(frame|second|minute|hour|day)s?", str(title).casefold()))
