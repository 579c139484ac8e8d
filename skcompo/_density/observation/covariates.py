"""Turning the covariates of a table into the numeric terms of a regression."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import OneHotEncoder

from skcompo._utils.labels import as_objects, show_label
from skcompo._utils.rows import read_labels
from skcompo._utils.storage import stored_record
from skcompo._utils.tables import read_numbers, row_label, take_column, to_dense
from skcompo._utils.typing import Floats, Table

# A few numbers beside a word, such as doses beside "control", are categories.
_MOST_NUMBERED_CATEGORIES = 8


@stored_record("covariate")
@dataclass(frozen=True)
class Covariate:
    """One column: a term if it is numeric, and otherwise one for each category but the first."""

    label: Any
    categories: NDArray[np.object_] | None

    def term_names(self) -> list[str]:
        if self.categories is None:
            return [str(self.label)]
        return [f"{self.label}_{category}" for category in self.categories[1:]]


def learn_covariates(columns: Table, labels: list[Any], weights: Floats) -> list[Covariate]:
    """Find the type of each column, and check that each adds something to those before it.

    ``columns`` is a table of just the covariates, and ``labels`` is what to call them.
    """
    covariates, counted = [], weights > 0
    basis = np.full((counted.sum(), 1), counted.sum() ** -0.5)  # Orthonormal, of the terms so far.
    for position, label in enumerate(labels):
        covariate = Covariate(label, _find_categories(columns, position, label, counted))
        n_terms = basis.shape[1] + len(covariate.term_names())
        if n_terms >= len(basis):
            raise ValueError(
                f"With covariate {show_label(label)}, each part has {n_terms} coefficients, too "
                f"many for {len(basis)} rows. Leave it out of X, merge its categories, or convert "
                "it to numbers if it is a quantity. Subjects or plots can be groups instead."
            )
        terms = _encode(covariate, columns, position, counted)[counted]
        if not terms.size or not np.ptp(terms, axis=0).all():
            raise ValueError(
                f"Covariate {show_label(label)} is constant, so it can have no effect. Leave it "
                "out of both X and covariates."
            )
        terms = terms - terms.mean(axis=0)
        basis, triangle = np.linalg.qr(np.hstack([basis, terms / np.linalg.norm(terms, axis=0)]))
        if np.abs(np.diag(triangle)).min() < 1e-4:
            raise ValueError(
                f"Covariate {show_label(label)} is redundant: it follows, at least in part, from "
                f"{labels[:position]}, so their effects cannot be told apart. Leave one of them "
                "out of both X and covariates."
            )
        covariates.append(covariate)
    return covariates


def encode_covariates(covariates: list[Covariate], columns: Table, weights: Floats) -> Floats:
    """The terms of a table of just the covariates: shape (n_rows, n_terms)."""
    terms = [_encode(each, columns, at, weights > 0) for at, each in enumerate(covariates)]
    return np.hstack([np.empty((len(weights), 0)), *terms])


def _find_categories(
    columns: Table, position: int, label: Any, counted: NDArray[np.bool_]
) -> NDArray[np.object_] | None:
    """The categories that occur, in their declared order or else sorted. None for numbers."""
    column = take_column(columns, position)
    kind = np.asarray(column).dtype.kind
    declared: Any = getattr(column.dtype, "categories", None)
    entries = as_objects(column if kind in "OU" and declared is None else [])
    if kind in "mM" or any(_is_time(entry) for entry in entries[:1]):
        raise ValueError(
            f"Covariate {show_label(label)} holds dates or durations. Convert it to a number, "
            "such as days, or to text if each value is a batch."
        )
    if kind != "b" and declared is None:
        try:
            read_numbers(columns, np.array([position]))
        except ValueError:
            _refuse_stray_text(entries, label, columns)
        else:
            return None
    classes, codes = read_labels(column, f"Covariate {show_label(label)}", columns)
    found = classes[np.unique(codes[counted])].tolist()
    in_order = (
        [each for each in declared if each in found] if hasattr(declared, "to_list") else found
    )
    return as_objects(in_order)


def _is_time(entry: Any) -> bool:
    """Dates, durations and pandas periods that NumPy holds as objects."""
    return hasattr(entry, "strftime") or isinstance(entry, timedelta)


def _refuse_stray_text(entries: Any, label: Any, columns: Table) -> None:
    """A note such as "n.d." among measurements would make each of their values a category."""
    is_number = np.array([_spells_number(entry) for entry in entries], dtype=bool)
    numbers = set(entries[is_number]) if is_number.any() else set()
    if len(numbers) > _MOST_NUMBERED_CATEGORIES and not is_number.all():
        row = is_number.argmin()
        raise ValueError(
            f"Covariate {show_label(label)} holds numbers, but also {entries[row]!r} in row "
            f"{row_label(columns, row)!r}. Fill that in or drop the row, and convert the column "
            "with astype(float). If its values are categories, use astype('category')."
        )


def _spells_number(entry: Any) -> bool:
    try:
        float(entry)
    except (TypeError, ValueError):
        return False
    return True


def _encode(
    covariate: Covariate, columns: Table, position: int, counted: NDArray[np.bool_]
) -> Floats:
    name = f"Covariate {show_label(covariate.label)}"
    if covariate.categories is None:
        cure = "This covariate was a number in fit."
        numbers = to_dense(read_numbers(columns, np.array([position]), cure=cure))
        if not np.isfinite(numbers).all():
            row = row_label(columns, np.isfinite(numbers).argmin())
            raise ValueError(
                f"{name} is missing (NaN) or infinite in row {row!r}. Fill it in, or drop the row."
            )
        return numbers
    classes, codes = read_labels(take_column(columns, position), name, columns)
    known = covariate.categories.tolist()
    places = np.array([known.index(each) if each in known else -1 for each in classes.tolist()])
    if (unseen := (places[codes] < 0) & counted).any():
        row = unseen.argmax()
        raise ValueError(
            f"{name} has the category {show_label(classes[codes[row]])} in row "
            f"{row_label(columns, row)!r}, but fit saw only {known}. Merge rare categories, or "
            "stratify the folds by this covariate."
        )
    encoder = OneHotEncoder(categories=[np.arange(len(known))], drop="first", sparse_output=False)
    return encoder.set_output(transform="default").fit_transform(np.maximum(places, 0)[codes, None])
