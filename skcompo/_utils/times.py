"""Reading from column labels which marker each column measures, and at what time."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.labels import (
    LONE_NUMBER,
    NUMBER,
    as_objects,
    as_times,
    is_gap,
    on_a_scale,
    show_label,
    without_commas,
)
from skcompo._utils.typing import Floats, Integers

_SECONDS_IN = {"ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0, "w": 604800.0}
_SECONDS_IN |= {"mo": 2629800.0, "y": 31557600.0}
_VALUE = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_UNIT_WORD = r"(?i:(?:sec|second|min|minute|hr|hour|day|wk|week|month|year)s?)"
# "hpi" is hours post infection, "dpf" days post fertilisation, and so on.
_UNIT = rf"(?:ms|s|m|d|{_UNIT_WORD}|(?i:h|[mhdw]p[ift]))(?![A-Za-z])"
_TIME_WORD = r"(?<![A-Za-z])(?i:(?:t|tp|time|timepoint|frame)s?)[ _.=]*"
_WITH_UNIT = re.compile(rf"(?:{_TIME_WORD})?(-?)({_VALUE})[ _]?({_UNIT})")
_AFTER_A_WORD = re.compile(rf"{_TIME_WORD}(-?)(\d+\.?\d*)")
# Three other ways to write a time with its unit: "day 2", "1h30" and "08:00:00".
_UNIT_FIRST = re.compile(
    rf"(?<![A-Za-z])({_UNIT_WORD})[ _.=]*(-?)(\d+\.?\d*)(?![\d.:]|[ _]?{_UNIT}(?![ _.=]*\d+$))"
)
_UNIT_LEFT_OUT = re.compile(r"(\d ?(h|min|m))([0-5]\d(?![\d.:A-Za-z])| [0-5]\d$)")
_CLOCK = re.compile(rf"(?<![\d:.])(\d+):([0-5]\d)(?::(\d\d\.?\d*))?(?![\d:])(?: ?({_UNIT}))?")
_HALF_DAY = re.compile(r"(\d+)(:\d\d(?::\d\d)?) ?(AM|PM|am|pm)\b")
_DAYS = re.compile(r"(?i:(?<![a-z])days?(?![a-z]))|\d ?d(?![A-Za-z])")
_NAME_AND_NUMBER = re.compile(r"(.*?[A-Za-z].*?)([ _.]?)(-?)(?<![\d:])(\d+\.?\d*)")
_SECOND_TIME = re.compile(rf"(?:{_TIME_WORD}|(?<![A-Za-z])[dD][ _]?)\d+")
_SEPARATORS = " _.,-+=:@()[]"


class ColumnTimes(NamedTuple):
    """For each column: the number of its marker, its time, and what to call that time.

    The time is NaN for a column that belongs to no series, which is then a marker of its own.
    """

    markers: Integers
    times: Floats
    labels: NDArray[Any]
    marker_names: list[Any]  # By the marker's number.
    level: int | None = None  # Which level of a MultiIndex is the time.


class _Reading(NamedTuple):
    """One text label, taken apart."""

    stem: str  # What is left without the time.
    number: float
    unit: float | None = None  # In seconds.
    has_hyphen: bool = False  # Which may be a minus.
    is_marked: bool = True  # Whether a word or a unit says that the number is a time.
    is_set_apart: bool = True  # False for the 3 of "STAT3".
    is_one_number: bool = True  # False for "1h30min" and "01:30".


def read_column_times(
    names: Sequence[Any], table: Any, *, guess: bool, strict: bool = False
) -> ColumnTimes | None:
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
    strict : bool, default=False
        Raise if the labels hold times whose order is in doubt. Otherwise those count as no times.

    Returns
    -------
    ColumnTimes or None
        None if no label reads as a time, or if it is unclear which level does.
    """
    labels = as_objects(names)
    if not (all(isinstance(name, tuple) for name in names) and len(set(map(len, names))) == 1):
        stems, times = read_times(labels, guess=guess, strict=strict)
        if np.isnan(times).all():
            return None
        is_one_series = len(set(stems)) == 1
        return _number_markers(stems, times, labels if is_one_series else times)
    levels = [as_objects(level) for level in zip(*names, strict=True)]
    level = _time_level(levels, getattr(table.columns, "names", []), guess=guess)
    if level is None:
        return None
    if (order := times_or_order(levels[level], strict=strict)) is None:
        return None
    stems = [name[:level] + name[level + 1 :] for name in names]
    return _number_markers(stems, order, levels[level])._replace(level=level)


def times_or_order(labels: NDArray[Any], *, strict: bool) -> Floats | None:
    """The times that these labels stand for or, if some name none, the order of first appearance.

    A blank label has the time NaN. If the order is in doubt, ``strict`` raises in place of None.
    """
    is_blank = np.array([is_gap(label) or label == "" for label in labels.tolist()], dtype=bool)
    filled = labels[~is_blank]
    stems, times, doubt = _read_times(filled, guess=True)
    if np.isnan(times).any() or len(set(stems)) > 1:
        first_seen: dict[Hashable, int] = {}
        ranks = np.array([first_seen.setdefault(each, len(first_seen)) for each in filled])
        seen = times[np.unique(ranks, return_index=True)[1]]
        if np.isnan(seen).any() and np.any(np.diff(seen[~np.isnan(seen)]) < 0):
            timeless = show_label(filled[np.isnan(times).argmax()])
            doubt = doubt or f"{timeless} does not read as a time, and the others are not in order"
        times = ranks
    if doubt:
        _refuse_if(strict, doubt)
        return None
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


def read_times(
    labels: NDArray[Any], *, guess: bool = False, strict: bool = False
) -> tuple[list[Any], Floats]:
    """Each label without its time, and that time as a number, or NaN if it holds none.

    Dates and durations become seconds. Text with units is converted to the smallest of them.
    ``guess`` and ``strict`` are as in ``read_column_times``.

    >>> read_times(np.array(["t120", "t15", "area"]))[1]
    array([120.,  15.,  nan])
    >>> read_times(np.array(["ERK 1h", "ERK 30min"]))
    (['ERK', 'ERK'], array([60., 30.]))
    """
    stems, times, doubt = _read_times(labels, guess=guess)
    if doubt:
        _refuse_if(strict, doubt)
        return labels.tolist(), np.full(len(labels), np.nan)
    return stems, times


def _refuse_if(strict: bool, doubt: str) -> None:
    if strict:
        raise ValueError(
            f"The order of the times is in doubt: {doubt}. Label the times with numbers in one "
            "unit, and several markers with (marker, time)."
        )


def _read_times(labels: NDArray[Any], *, guess: bool) -> tuple[list[Any], Floats, str | None]:
    """As ``read_times``, with the reason to doubt the result, if there is one."""
    if (dates := as_times(labels)) is not None:
        origin = dates.min() if dates.dtype.kind == "M" else np.timedelta64(0, "s")
        return [""] * len(labels), np.asarray((dates - origin) / np.timedelta64(1, "s")), None
    stems, times = labels.tolist(), np.full(len(labels), np.nan)
    by_stem: dict[str, dict[int, _Reading]] = defaultdict(dict)
    for position, label in enumerate(without_commas(stems)):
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
    return stems, times, _find_doubt(labels, by_stem, times)


def _find_doubt(
    labels: NDArray[Any], by_stem: dict[str, dict[int, _Reading]], times: Floats
) -> str | None:
    """Look for signs that a part of some time was missed: its unit, or digits left in its stem."""
    alike: dict[str, list[int]] = {}
    for stem, own in by_stem.items():
        first = min(own)
        if stem.lower() in ("d", "h") and any(each.unit for each in by_stem.get("", {}).values()):
            return f"{show_label(labels[first])} may be a time like the others, or a marker"
        if np.isnan(times[first]):
            continue
        with_unit = [position for position, each in own.items() if each.unit]
        bare = [position for position, each in own.items() if each.number and not each.unit]
        if with_unit and bare:
            one, other = show_label(labels[with_unit[0]]), show_label(labels[bare[0]])
            return f"{one} has a unit, and {other} has none"
        # Numbered markers share their times. The "5" of "5-10min" is no marker.
        without_times = _SECOND_TIME.sub("#", stem)
        name = LONE_NUMBER.sub("", without_times).strip(_SEPARATORS + "/")
        twin = alike.setdefault(name, list(own))
        is_marker = without_times == stem and set(times[list(own)]) == set(times[twin])
        if twin[0] != first and not is_marker:
            one, other = show_label(labels[twin[0]]), show_label(labels[first])
            return f"{one} and {other} differ in a number that may be a marker or part of the time"
    return None


def _take_apart(label: Any) -> _Reading | None:
    if isinstance(label, Real) and not isinstance(label, bool):
        return _Reading("", float(label))
    if not isinstance(label, str):
        return None
    if NUMBER.fullmatch(label.strip()):
        return _Reading("", float(label))
    label = _HALF_DAY.sub(_in_24_hours, label)
    if (clock := _CLOCK.search(label)) and not (clock[3] or clock[4] or _DAYS.search(label)):
        # It may be hours and minutes, or minutes and seconds.
        stem, number = _without([clock]), 60.0 * int(clock[1]) + int(clock[2])
        has_hyphen = label[: clock.start()].endswith("-")
        is_date = LONE_NUMBER.search(stem)
        return None if is_date else _Reading(stem, number, None, has_hyphen, is_one_number=False)
    if parts := list(_WITH_UNIT.finditer(_spell_out(label))):  # There are two in "1h30min".
        if clock and LONE_NUMBER.search(_without(parts)):  # A date.
            return None
        return _add_up(parts, is_timedelta=bool(clock and _DAYS.search(label)))
    if found := list(_AFTER_A_WORD.finditer(label))[-1:]:
        return _Reading(_without(found), float(found[0][2]), has_hyphen=bool(found[0][1]))
    if named := _NAME_AND_NUMBER.fullmatch(label):
        return _Reading(named[1], float(named[4]), None, bool(named[3]), False, bool(named[2]))
    if len(found := list(LONE_NUMBER.finditer(label))) == 1:  # As in "Mean(2)" or "2 Std".
        has_hyphen = label[: found[0].start()].endswith("-")
        return _Reading(_without(found), float(found[0][0]), None, has_hyphen, False, False)
    return None


def _in_24_hours(clock: re.Match[str]) -> str:
    return f"{int(clock[1]) % 12 + 12 * (clock[3].lower() == 'pm')}{clock[2]}"


def _spell_out(label: str) -> str:
    """Give each number of a time its unit, after it: "day 2 08:30" becomes "2day 8h30m"."""

    def unit_first(found: re.Match[str]) -> str:
        before = found.string[: found.start()].rstrip(" _")
        has_its_number = any(each.end() == len(before) for each in LONE_NUMBER.finditer(before))
        if has_its_number and not _UNIT_FIRST.search(before):  # As in "5 min_1".
            return found[0]
        # A hyphen stays in doubt behind "t", since "day-1" may be the first day.
        return f"_t{found[2]}{found[3]}{found[1]}_"

    def clock(found: re.Match[str]) -> str:
        units = "ms" if not found[3] and (found[4] or "h")[0].lower() in "ms" else "hms"
        fields = filter(None, found.groups()[:3])
        return "".join(field + unit for field, unit in zip(fields, units, strict=False))

    label = _CLOCK.sub(clock, _UNIT_FIRST.sub(unit_first, label))
    return _UNIT_LEFT_OUT.sub(lambda found: found[0] + ("m" if found[2] == "h" else "s"), label)


def _add_up(parts: list[re.Match[str]], *, is_timedelta: bool) -> _Reading:
    units = [part[3].lower() for part in parts]
    sizes = [_SECONDS_IN.get(unit[:2]) or _SECONDS_IN[unit[0]] for unit in units]
    first, *rest = (float(part[2]) * size for part, size in zip(parts, sizes, strict=True))
    total, has_hyphen = first + sum(rest), bool(parts[0][1])
    if has_hyphen and parts[0].string[: parts[0].start(1)][-1:] in " _=(":  # It is surely a minus.
        # Five minutes before 0 are written "-1 days +23:55:00".
        total, has_hyphen = sum(rest) - first if is_timedelta else -total, False
    unit = min(sizes)
    return _Reading(_without(parts), total / unit, unit, has_hyphen, is_one_number=not rest)


def _without(parts: list[re.Match[str]]) -> str:
    """What is left of a label around these parts of it."""
    label = parts[0].string
    cuts = [0, *(end for part in parts for end in part.span()), len(label)]
    pieces = [label[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
    # A sign after a name belongs to it, as in "CD4+".
    pieces = [each.lstrip(_SEPARATORS).rstrip(" _.,-=:@([") for each in pieces]
    return "_".join(filter(None, pieces))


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


def read_numbers_of_times(labels: NDArray[Any]) -> Floats | None:
    """The number by which one would call each of these times, or NaN for a label without a time.

    None if a bare number would have no clear unit, as among "30min" and "1h".
    """
    times = read_times(labels)[1]
    readings = [_take_apart(label) for label in without_commas(labels[~np.isnan(times)])]
    units = {each.unit for each in readings if each and each.unit}
    is_clear = len(units) <= 1 and all(each and each.is_one_number for each in readings)
    return times if is_clear else None


def are_only_numbered(labels: NDArray[Any]) -> bool:
    """Whether nothing but a count tells these labels apart, as in "x0", "x1", "x2"."""
    readings = [each for each in map(_take_apart, labels) if each]
    numbers = np.unique([each.number for each in readings])
    return not any(each.is_marked for each in readings) and bool(np.all(np.diff(numbers) == 1))


def _time_level(levels: list[NDArray[Any]], titles: Sequence[Any], *, guess: bool) -> int | None:
    """Which level of a MultiIndex is the time: by its name, or else the one that varies as one."""
    named = [k for k, title in enumerate(titles) if _is_called_time(title)]
    filled = [as_objects(each for each in level if each != "") for level in levels]
    varying = {k for k, level in enumerate(filled) if len(set(level)) > 1}
    is_time = [~np.isnan(read_times(level)[1]) for level in filled]
    readable = {k for k, own in enumerate(is_time) if own.all()}
    # Failing that, some of the times may have names, such as "pre".
    readable = readable or {k for k, own in enumerate(is_time) if own.mean() > 0.5}
    # Text beside a constant number may be markers at one time, or times of one numbered marker.
    for candidates in (named, varying & readable if readable or not guess else varying):
        if len(candidates) == 1:
            return min(candidates)
    return None if varying else max(readable, default=len(levels) - 1)


def _is_called_time(title: Any) -> bool:
    return bool(re.fullmatch(r"time.*|t|(frame|second|minute|hour|day)s?", str(title).casefold()))
