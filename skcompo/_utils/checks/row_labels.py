"""Refusing labels that would pair the wrong rows, or split one class in two."""

import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.extras import import_extra
from skcompo._utils.labels import show_label


def check_same_rows(X: Any, column: Any, name: str) -> None:
    """Raise if the pandas index of ``y``, ``groups`` or the like does not match that of ``X``.

    Rows are paired by position. That is wrong if the two indexes name the samples differently.
    An index of unnamed whole numbers may only count rows, so it is held against the other only if
    they have most labels in common, in another order.
    """
    if not (hasattr(X, "iloc") and hasattr(column, "iloc")) or X.index.equals(column.index):
        return
    ours, theirs = X.index, column.index
    if any(theirs.equals(ours.get_level_values(level)) for level in range(ours.nlevels)):
        return
    first, second = _comparable_labels(ours, theirs), _comparable_labels(theirs, ours)
    differs = first != second
    if not differs.any():
        return
    is_reordered = set(first) == set(second)
    counters = [each for each in (ours, theirs) if each.dtype.kind in "iu" and each.name is None]
    if counters and not is_reordered:
        is_fresh = any(np.array_equal(each, np.arange(len(each))) for each in counters)
        if is_fresh or 2 * len(set(first) & set(second)) <= len(first):
            return
        if len(counters) == 2 and np.array_equal(ours.argsort(), theirs.argsort()):
            return
    strangers = np.flatnonzero(~import_extra("pandas").Index(second).isin(first))
    row = differs.argmax() if is_reordered or not len(strangers) else strangers[0]
    if is_reordered:
        fault = "has the row labels of X in another order"
        cure = f"Pass {name}.loc[X.index]"
        cure += "" if ours.dtype == theirs.dtype else ", once both indexes have one type"
    else:
        fault = "does not have the row labels of X"
        cure = f"Correct the labels, then pass {name}.loc[X.index]"
    raise ValueError(
        f"{name} {fault}: its row {row} is {show_label(theirs[row])}, and that of X is "
        f"{show_label(ours[row])}. {cure}. To pair the rows by position, pass {name}.to_numpy()."
    )


def check_distinct_labels(labels: NDArray[Any], name: str) -> None:
    """Raise if one of these distinct labels is blank, or is another with other spaces or case."""
    seen: dict[str, str] = {}
    for label in labels.tolist() if labels.dtype.kind in "OUT" else []:
        if not isinstance(label, str):
            continue
        key = "".join(unicodedata.normalize("NFC", label).split()).casefold()
        if not key:
            raise ValueError(
                f"{name} has the blank label {label!r}. Drop those rows if it is missing, or give "
                "it a name if it stands for something, such as the control."
            )
        if seen.setdefault(key, label) != label:
            raise ValueError(
                f"{name} has the labels {seen[key]!r} and {label!r}, which differ only by spaces "
                "or letter case. Spell them alike, with .str.strip().str.lower() for example. If "
                "they do differ, rename one, or number the labels."
            )


def _comparable_labels(index: Any, other: Any) -> NDArray[Any]:
    """The labels of a pandas index, with text read as numbers if the other index has numbers."""
    if other.dtype.kind in "iuf" and index.dtype.kind == "O" and index.nlevels == 1:
        numbers = import_extra("pandas").to_numeric(index, errors="coerce")
        return np.where(numbers.isna(), index.to_numpy(object), numbers.to_numpy(object))
    return np.asarray(index.to_numpy(object) if index.dtype.kind in "iuf" else index.map(str))
