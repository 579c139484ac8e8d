"""Labels of any type: their codes, and the order in which people expect to read them."""

import datetime as dt
import re
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from skcompo._utils.typing import Booleans, Floats, Integers

# A minus counts as a sign only where it cannot be a hyphen, as it is in "IL-2".
NUMBER = re.compile(r"((?:(?<![\w.])-)?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
_WITH_PREFIX = re.compile(rf"{NUMBER.pattern}[ _]?([fpnuµμm]?)(g|M|mol|I?U)(?![A-Za-z])")
_POWERS_OF_TEN = {"f": -15, "p": -12, "n": -9, "u": -6, "µ": -6, "μ": -6, "m": -3, "": 0}
# A number that is no part of a name, as those of "p38" and "IL-2" are.
LONE_NUMBER = re.compile(r"(?<![A-Za-z\d.])(?<![A-Za-z]-)\d+\.?\d*")
_WITH_COMMAS = re.compile(r"(?<![\d.])\d+(?:,\d+)+")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+")
# Labels that stand for no stimulus, and so come first even among other words.
_CONTROLS = {"control", "ctrl", "dmso", "mock", "none", "unstimulated", "untreated", "vehicle"}
_TIME_TYPES = (dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64)


def dose_order(classes: NDArray[Any], y: Any = None) -> Integers:
    """The positions that put ``classes`` in the order for tables and plots.

    If ``y`` is an ordered categorical, that is its own order. Otherwise numbers ascend, inside
    text too, and a control comes first: see ``_find_controls``. Prefixes of masses and
    concentrations are taken in.

    >>> dose_order(np.array(["0.2ng", "1ug", "8ng", "untreated"])).tolist()
    [3, 0, 2, 1]
    """
    declared = _declared_order(y)
    labels = classes.tolist()
    if declared is None and (times := as_times(classes)) is not None:
        return np.argsort(times)  # As text, "1 day" would come before "2:00:00".
    if declared is None:
        labels = without_commas(labels)
        controls = _find_controls(labels)
        keys: list[Any] = [(label not in controls, _natural_key(label)) for label in labels]
    else:
        keys = [declared.index(label) for label in labels]
    return np.array(sorted(range(len(labels)), key=keys.__getitem__))


def have_an_order(classes: NDArray[Any], y: Any = None) -> bool:
    """Whether these are levels of one stimulus, like "2ng" and "10ng" but not "IL-2", "IL-10".

    Text counts if the labels differ only by a number that stands by itself or has a unit.
    """
    if _declared_order(y) is not None or on_a_scale(classes):
        return True
    labels = without_commas(map(str, classes.tolist()))
    controls = _find_controls(labels)
    pieces = [NUMBER.split(_in_base_units(label)) for label in labels if label not in controls]
    if len(pieces) < 2 or any(len(own) < 3 for own in pieces):
        return False
    columns = [set(column) for column in zip(*pieces, strict=False)]
    varying = [k for k, column in enumerate(columns) if len(column) > 1]
    if len(set(map(len, pieces))) > 1 or len(varying) != 1 or varying[0] % 2 == 0:
        return False
    before, after = pieces[0][varying[0] - 1], pieces[0][varying[0] + 1]
    return before[-1:] in " _=" or after.lstrip()[:1].isalpha()


def without_commas(labels: Iterable[Any]) -> list[Any]:
    """The labels, with the numbers in their text written as Python reads them.

    Commas set off thousands if all of them can, and are decimal commas otherwise.

    >>> without_commas(["1,000 U", "10 U"]), without_commas(["0,5 h", "1,125 h"])
    (['1000 U', '10 U'], ['0.5 h', '1.125 h'])
    """
    labels = list(labels)
    numbers = _WITH_COMMAS.findall(" ".join(each for each in labels if isinstance(each, str)))
    mark = "" if all(map(_THOUSANDS.fullmatch, numbers)) else "."

    def rewrite(found: re.Match[str]) -> str:
        return found[0].replace(",", mark)

    return [_WITH_COMMAS.sub(rewrite, each) if isinstance(each, str) else each for each in labels]


def encode_labels(values: Any, name: str) -> tuple[NDArray[Any], Integers]:
    """``np.unique(values, return_inverse=True)``, with errors that say what is wrong."""
    labels = as_labels(values, name)
    refuse_missing(labels, name)
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    # Hashing is many times quicker than sorting a long array of Python objects.
    items = labels.tolist()
    try:
        distinct = sorted(set(items))
    except TypeError:
        kinds = sorted({type(item).__name__ for item in items})
        raise ValueError(
            f"{name} mixes labels of the types {kinds}. Convert them to one type, such as text."
        ) from None
    code_of = {label: code for code, label in enumerate(distinct)}
    classes = as_objects(distinct)
    return classes, np.fromiter(map(code_of.__getitem__, items), dtype=np.intp, count=len(items))


def encode_by_appearance(codes: Integers) -> Integers:
    """Codes from 0 in the order in which they first occur, whatever things are called."""
    _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def encode_rows(table: NDArray[Any]) -> Integers:
    """A code from 0 for each row of a numeric table, which equal rows share."""
    codes = np.zeros(len(table), dtype=np.intp)
    for column in table.T:
        distinct, own = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(distinct) + own, return_inverse=True)[1]
    return codes


def refuse_missing(
    labels: NDArray[Any], name: str, label_of_row: Callable[[int], Any] = int
) -> None:
    """Raise if a label is missing. ``label_of_row`` gives what to call the row at a position."""
    missing = np.flatnonzero(is_missing(labels))
    if len(missing):
        raise ValueError(
            f"{name} has {len(missing)} missing label(s) (NaN, infinity or None), the first in "
            f"row {label_of_row(missing[0])!r}. Fill them in, or drop those rows."
        )


def read_label_weights(given: Any, classes: NDArray[Any], name: str) -> Floats:
    """One weight for each of ``classes``, from a mapping by label or from a list in their order."""
    labels = classes.tolist()
    if hasattr(given, "items"):
        weight_of = {}
        for label, weight in given.items():
            if (code := find_label(label, classes)) is None:
                raise ValueError(
                    f"{name} names {show_label(label)}, which is not among the labels {labels}."
                )
            weight_of[code] = weight
        for code, label in enumerate(classes):
            if code not in weight_of:
                raise ValueError(
                    f"{name} gives no weight to {show_label(label)}. Give it one, or 0 to leave "
                    "it out."
                )
        given = [weight_of[code] for code in range(len(labels))]
    if np.shape(given) != (len(labels),):
        raise ValueError(
            f"{name} needs one weight for each of the {len(labels)} labels {labels}, in that "
            f"order, or a mapping from label to weight. It is {given!r}."
        )
    weights = np.array(given, dtype=float)
    for label, weight in zip(labels, weights, strict=True):
        if not 0 <= weight < np.inf:
            raise ValueError(
                f"{name} gives {show_label(label)} the weight {weight}. Weights must be finite "
                "and not negative."
            )
    if not weights.any():
        raise ValueError(f"{name} is all zeros. Give some label a positive weight.")
    return weights


def find_label(label: Any, classes: NDArray[Any]) -> int | None:
    """The position of a label, if any. A dose in single precision matches the same in double."""
    if isinstance(label, _TIME_TYPES) and (times := as_times(classes)) is not None:
        time = _as_numpy_time(label)
        matches = np.flatnonzero(time.dtype.kind == times.dtype.kind and times == time)
        return int(matches[0]) if len(matches) else None
    labels = classes.tolist()
    if label in labels:
        return int(labels.index(label))
    if classes.dtype.kind == "f" and isinstance(label, float | np.floating):
        with np.errstate(over="ignore"):
            matches = np.flatnonzero(classes.astype(np.float32) == np.float32(label))
        if len(matches) == 1:
            return int(matches[0])
    return None


def as_labels(values: Any, name: str) -> NDArray[Any]:
    """A 1-D array of labels, from a sequence, a Series or a table of one column."""
    refuse_column_name(values, name)
    if isinstance(values, list | tuple) and all(isinstance(label, tuple) for label in values):
        return as_objects(values)
    labels = fill_masked(values)
    if isinstance(values, list | tuple) and labels.dtype.kind == "U" and "nan" in labels:
        labels = np.asarray(values, dtype=object)  # NumPy has turned a NaN among text into text.
    if labels.ndim == 1:
        return labels
    if name == "y":
        return column_or_1d(labels, warn=True)
    # scikit-learn would blame y for all of these.
    if labels.ndim != 2:
        found = f"has the shape {labels.shape}" if labels.ndim else f"is of type {type(values)}"
        raise ValueError(f"{name} {found}. Pass a list, array or Series of labels.")
    if labels.shape[1] != 1:
        raise ValueError(
            f"{name} has {labels.shape[1]} columns, and must have one. Join them into one label, "
            "with table.groupby(columns).ngroup() for example."
        )
    return labels[:, 0]


def refuse_column_name(values: Any, name: str) -> None:
    """Raise if an argument that takes a label for each row was given the name of a column."""
    if np.isscalar(values):
        shown = show_label(values)
        raise ValueError(
            f"{name} is {shown}, but it takes a label for each row, not the name of a column. "
            f"Pass {name}=table[{shown}], and leave that column out of X."
        )


def as_objects(items: Iterable[Any]) -> NDArray[Any]:
    """A 1-D array of these very items, where NumPy would unpack tuples."""
    return np.fromiter(items, dtype=object)


def fill_masked(values: Any) -> NDArray[Any]:
    """``np.asarray``, which would drop a mask, but with masked entries as NaN or None."""
    if not (isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)):
        return np.asarray(values)
    if values.dtype.kind in "biuf":
        return np.ma.filled(values.astype(np.float64), np.nan)
    return np.where(values.mask, np.array(None), np.asarray(values, dtype=object))


def as_times(values: NDArray[Any]) -> NDArray[Any] | None:
    """Dates as datetime64, or durations and times of day as timedelta64. Otherwise None."""
    if values.dtype != object:
        return values if values.dtype.kind in "mM" else None
    if not isinstance(next((each for each in values if not is_gap(each)), None), _TIME_TYPES):
        return None
    present = ~is_missing(values)
    if not all(isinstance(each, _TIME_TYPES) for each in values[present]):
        return None
    converted = [_as_numpy_time(each) for each in values[present]]
    if len(set(map(type, converted))) > 1:
        return None
    known = np.array(converted)
    times = np.full(len(values), "NaT", dtype=known.dtype)
    times[present] = known
    return times


def on_a_scale(labels: NDArray[Any]) -> bool:
    """Whether these are all numbers, all dates or all durations, and so have distances."""
    is_number = (isinstance(each, Real) and not isinstance(each, bool) for each in labels)
    return as_times(labels) is not None or all(is_number)


def is_missing(labels: NDArray[Any]) -> Booleans:
    """Which entries are NaN, infinite, NaT, None or pandas' NA."""
    if labels.dtype.kind in "fmM":
        return ~np.isfinite(labels)
    if labels.dtype != object or not any(map(is_gap, set(labels.tolist()))):
        return np.zeros(len(labels), dtype=bool)
    return np.array([is_gap(label) for label in labels], dtype=bool)


def show_label(label: Any) -> str:
    """A label as an error message quotes it, without NumPy's type around it."""
    if isinstance(label, np.floating | np.datetime64 | np.timedelta64):
        return str(label)
    return repr(label.item() if isinstance(label, np.generic) else label)


def _as_numpy_time(time: Any) -> Any:
    if hasattr(time, "to_numpy"):  # pandas' own types, in UTC and with their nanoseconds.
        return time.to_numpy()
    if isinstance(time, dt.time):
        time = dt.datetime.combine(dt.date.min, time, tzinfo=None) - dt.datetime.min
    if isinstance(time, dt.datetime) and time.tzinfo is not None:
        time = time.astimezone(dt.UTC).replace(tzinfo=None)
    is_duration = isinstance(time, dt.timedelta | np.timedelta64)
    return np.timedelta64(time) if is_duration else np.datetime64(time)


def is_gap(label: Any) -> bool:
    """``is_missing`` for one entry, which need not be hashable."""
    if isinstance(label, float | np.floating):
        return not np.isfinite(label)
    if isinstance(label, np.ndarray):
        return False
    equal = label == label  # pandas' NA answers with itself, and NaT with False.
    return label is None or not (isinstance(equal, bool | np.bool_) and equal)


def _declared_order(y: Any) -> list[Any] | None:
    dtype = getattr(y, "dtype", None)
    is_polars_enum = type(dtype).__name__ == "Enum"
    if dtype is not None and (is_polars_enum or getattr(dtype, "ordered", False)):
        return list(np.asarray(dtype.categories).tolist())  # As np.unique will see them.
    return None


def _find_controls(labels: list[Any]) -> list[Any]:
    """The labels that stand for no stimulus.

    Whatever it is called, the one label without a dose is the control, unless a dose of 0 is.
    """
    doses = [_read_dose(str(label)) for label in labels]
    others = [label for label, dose in zip(labels, doses, strict=True) if dose is None]
    if len(others) == 1 and min((dose for dose in doses if dose is not None), default=0) != 0:
        return others
    return [label for label in others if str(label).casefold() in _CONTROLS]


def _read_dose(label: str) -> float | None:
    """The first number that has a unit or stands by itself."""
    found = _WITH_PREFIX.search(label) or (LONE_NUMBER.search(label) and NUMBER.search(label))
    return float(found[1]) if found else None


def _natural_key(label: Any) -> list[Any]:
    if isinstance(label, Real):
        return ["", float(label), ""]
    pieces = NUMBER.split(_in_base_units(str(label)))
    return [float(piece) if i % 2 else piece.casefold() for i, piece in enumerate(pieces)]


def _in_base_units(label: str) -> str:
    """Rewrite "100 nM" as "1e-07M"."""
    return _WITH_PREFIX.sub(
        lambda found: f"{float(found[1]) * 10.0 ** _POWERS_OF_TEN[found[2]]:.12g}{found[3]}", label
    )
