"""Reading from column labels which marker each column measures, and at what time."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.labels import (
    as_objects,
    as_times,
    is_gap,
    on_a_scale,
    show_label,
    without_commas,
)
from skcompo._utils.time_text import Reading, name_without_numbers, take_apart
from skcompo._utils.typing import Floats, Integers


class ColumnTimes(NamedTuple):
    """For each column: the number of its marker, its time, and what to call that time.

    The time is NaN for a column that belongs to no series, which is then a marker of its own.
    """

    markers: Integers
    times: Floats
    labels: NDArray[Any]
    marker_names: list[Any]  # By the marker's number.
    level: int | None = None  # Which level of a MultiIndex is the time.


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
    by_stem: dict[str, dict[int, Reading]] = defaultdict(dict)
    for position, label in enumerate(without_commas(stems)):
        if (reading := take_apart(label)) is not None:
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
    labels: NDArray[Any], by_stem: dict[str, dict[int, Reading]], times: Floats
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
        name, has_second_time = name_without_numbers(stem)
        twin = alike.setdefault(name, list(own))
        is_marker = not has_second_time and set(times[list(own)]) == set(times[twin])
        if twin[0] != first and not is_marker:
            one, other = show_label(labels[twin[0]]), show_label(labels[first])
            return f"{one} and {other} differ in a number that may be a marker or part of the time"
    return None


def _is_series(readings: list[Reading], numbers: list[float]) -> bool:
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
