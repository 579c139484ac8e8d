"""Labels of any type: their codes, and the order in which people expect to read them."""

import re
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from skcompo._typing import Booleans, Integers

# A minus counts as a sign only where it cannot be a hyphen, as it is in "IL-2".
_NUMBER = re.compile(r"((?:(?<![\w.])-)?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")


def dose_order(classes: NDArray[Any], y: Any = None) -> Integers:
    """The positions that put ``classes`` in the order for tables and plots.

    If ``y`` is an ordered categorical, that is its own order. Otherwise numbers ascend, inside
    text too. Units are not interpreted.

    >>> dose_order(np.array(["0.2ng", "100ng", "8ng"])).tolist()
    [0, 2, 1]
    """
    declared = _declared_order(y)
    labels = classes.tolist()
    if declared is None:
        keys: list[Any] = [_natural_key(label) for label in labels]
    else:
        keys = [declared.index(label) for label in labels]
    return np.array(sorted(range(len(labels)), key=keys.__getitem__))


def encode_labels(values: Any, name: str) -> tuple[NDArray[Any], Integers]:
    """``np.unique(values, return_inverse=True)``, with errors that say what is wrong."""
    labels = as_labels(values, name)
    missing = np.flatnonzero(is_missing(labels))
    if len(missing):
        raise ValueError(
            f"{name} has {len(missing)} missing label(s) (NaN, infinity or None), the first in "
            f"row {missing[0]}. Fill them in, or drop those rows."
        )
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
    classes = np.fromiter(distinct, dtype=object, count=len(distinct))
    return classes, np.fromiter(map(code_of.__getitem__, items), dtype=np.intp, count=len(items))


def find_label(label: Any, classes: NDArray[Any]) -> int | None:
    """The position of a label, if any. A dose in single precision matches the same in double."""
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
    labels = np.asarray(values)
    if isinstance(values, list | tuple) and labels.dtype.kind == "U" and "nan" in labels:
        labels = np.asarray(values, dtype=object)  # NumPy has turned a NaN among text into text.
    if name != "y" and labels.ndim == 2 and labels.shape[1] > 1:  # scikit-learn would blame y.
        raise ValueError(
            f"{name} has {labels.shape[1]} columns, and must have one. Join them into one label, "
            "with table.groupby(columns).ngroup() for example."
        )
    return labels if labels.ndim == 1 else column_or_1d(labels, warn=True)


def is_missing(labels: NDArray[Any]) -> Booleans:
    """Which entries are NaN, infinite, NaT, None or pandas' NA."""
    if labels.dtype.kind in "fmM":
        return ~np.isfinite(labels)
    if labels.dtype != object or not any(map(_is_gap, set(labels.tolist()))):
        return np.zeros(len(labels), dtype=bool)
    return np.array([_is_gap(label) for label in labels], dtype=bool)


def show_label(label: Any) -> str:
    """A label as an error message quotes it, without NumPy's type around it."""
    if isinstance(label, np.floating):
        return str(label)
    return repr(label.item() if isinstance(label, np.generic) else label)


def _is_gap(label: Any) -> bool:
    if isinstance(label, float | np.floating):
        return not np.isfinite(label)
    equal = label == label  # pandas' NA answers with itself, and NaT with False.
    return label is None or not (isinstance(equal, bool | np.bool_) and equal)


def _declared_order(y: Any) -> list[Any] | None:
    dtype = getattr(y, "dtype", None)
    is_polars_enum = type(dtype).__name__ == "Enum"
    if dtype is not None and (is_polars_enum or getattr(dtype, "ordered", False)):
        return list(np.asarray(dtype.categories).tolist())  # As np.unique will see them.
    return None


def _natural_key(label: Any) -> list[Any]:
    if isinstance(label, Real):
        return ["", float(label), ""]
    pieces = _NUMBER.split(label if isinstance(label, str) else str(label))
    return [float(piece) if i % 2 else piece.casefold() for i, piece in enumerate(pieces)]
