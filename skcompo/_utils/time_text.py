"""Taking one label, such as "ERK_15min" or "day 2 08:30", apart into a time and the rest."""

import re
from numbers import Real
from typing import Any, NamedTuple

from skcompo._utils.labels import LONE_NUMBER, NUMBER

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


class Reading(NamedTuple):
    """One text label, taken apart."""

    stem: str  # What is left without the time.
    number: float
    unit: float | None = None  # In seconds.
    has_hyphen: bool = False  # Which may be a minus.
    is_marked: bool = True  # Whether a word or a unit says that the number is a time.
    is_set_apart: bool = True  # False for the 3 of "STAT3".


def take_apart(label: Any) -> Reading | None:
    """The number in a label that may be a time, and the rest. None if it has no such number."""
    if isinstance(label, Real) and not isinstance(label, bool):
        return Reading("", float(label))
    if not isinstance(label, str):
        return None
    if NUMBER.fullmatch(label.strip()):
        return Reading("", float(label))
    label = _HALF_DAY.sub(_in_24_hours, label)
    if (clock := _CLOCK.search(label)) and not (clock[3] or clock[4] or _DAYS.search(label)):
        # It may be hours and minutes, or minutes and seconds.
        stem, number = _without([clock]), 60.0 * int(clock[1]) + int(clock[2])
        has_hyphen = label[: clock.start()].endswith("-")
        is_date = LONE_NUMBER.search(stem)
        return None if is_date else Reading(stem, number, None, has_hyphen)
    if parts := list(_WITH_UNIT.finditer(_spell_out(label))):  # There are two in "1h30min".
        if clock and LONE_NUMBER.search(_without(parts)):  # A date.
            return None
        return _add_up(parts, is_timedelta=bool(clock and _DAYS.search(label)))
    if found := list(_AFTER_A_WORD.finditer(label))[-1:]:
        return Reading(_without(found), float(found[0][2]), has_hyphen=bool(found[0][1]))
    if named := _NAME_AND_NUMBER.fullmatch(label):
        return Reading(named[1], float(named[4]), None, bool(named[3]), False, bool(named[2]))
    if len(found := list(LONE_NUMBER.finditer(label))) == 1:  # As in "Mean(2)" or "2 Std".
        has_hyphen = label[: found[0].start()].endswith("-")
        return Reading(_without(found), float(found[0][0]), None, has_hyphen, False, False)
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


def _add_up(parts: list[re.Match[str]], *, is_timedelta: bool) -> Reading:
    units = [part[3].lower() for part in parts]
    sizes = [_SECONDS_IN.get(unit[:2]) or _SECONDS_IN[unit[0]] for unit in units]
    first, *rest = (float(part[2]) * size for part, size in zip(parts, sizes, strict=True))
    total, has_hyphen = first + sum(rest), bool(parts[0][1])
    if has_hyphen and parts[0].string[: parts[0].start(1)][-1:] in " _=(":  # It is surely a minus.
        # Five minutes before 0 are written "-1 days +23:55:00".
        total, has_hyphen = sum(rest) - first if is_timedelta else -total, False
    unit = min(sizes)
    return Reading(_without(parts), total / unit, unit, has_hyphen)


def _without(parts: list[re.Match[str]]) -> str:
    """What is left of a label around these parts of it."""
    label = parts[0].string
    cuts = [0, *(end for part in parts for end in part.span()), len(label)]
    pieces = [label[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
    # A sign after a name belongs to it, as in "CD4+".
    pieces = [each.lstrip(_SEPARATORS).rstrip(" _.,-=:@([") for each in pieces]
    return "_".join(filter(None, pieces))


def name_without_numbers(stem: str) -> tuple[str, bool]:
    """A stem less its lone numbers, and whether one of those looks like a second time."""
    without_times = _SECOND_TIME.sub("#", stem)
    return LONE_NUMBER.sub("", without_times).strip(_SEPARATORS + "/"), without_times != stem
