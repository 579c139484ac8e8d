"""Refusing tables that are not the amounts of separate parts, with samples in rows."""

import re
from collections.abc import Hashable

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from skcompo._utils.checks.numbering import (
    FEWEST_ROWS,
    FIRST_ROWS,
    LOG_NEGLIGIBLE_CHANCE,
    first_rows,
    matching_columns,
    refuse_numbering,
)
from skcompo._utils.tables import column_names, is_frame, take_columns, to_dense
from skcompo._utils.typing import Booleans, Floats, Integers, Table

_ROUNDING = 0.01  # Sums in published tables are off by up to this share.
_MOST_PARTS_FOR_SUBTOTALS = 500  # That search takes time in the cube of the parts.
_TOTAL_NAME = re.compile(r".*(total|sum|depth|library.?size).*", re.IGNORECASE)
# In these cases only: AGE and LAT, for example, are proteins.
_COVARIATE_NAME = re.compile(r"pH|BMI|[Aa]ge|[Yy]ear|[Tt]emperature|[Ll]atitude|[Ll]ongitude")
_CHILD_TAXON = re.compile(r"(.*[^|;\s])\s*[|;]\s*[^|;]+")
_CLOSE_FIRST = "divide each row by its sum first"


def check_amounts(amounts: Table, X: Table, columns: Integers | None = None) -> None:
    """Raise if a table is not made of the amounts of separate parts, with samples in rows.

    Parameters
    ----------
    amounts : ndarray or CSR matrix of shape (n_samples, n_parts)
        Finite and not negative, with any gaps set to 0.
    X : table
        What they were read from, for its labels and dtypes.
    columns : ndarray of shape (n_parts,), optional
        Where the parts are in ``X``, if it has other columns too.
    """
    names, head = column_names(X, columns), first_rows(amounts)
    is_whole = (head == np.rint(head)).all(axis=0)
    with np.errstate(all="ignore"):  # A sum that overflows matches nothing.
        refuse_numbering(amounts, head, is_whole, names, f"If it is a part, {_CLOSE_FIRST}.")
        _refuse_covariates(amounts, is_whole, names, X, columns)
        _refuse_transposed(amounts, is_whole)
        if len(head) >= FEWEST_ROWS:
            _refuse_stacked_ranks(head, names)
            _refuse_total(head, names)
            _refuse_subtotal(amounts, names)
            _refuse_logarithms(head, is_whole)


def _refuse_covariates(
    amounts: Table, is_whole: Booleans, names: list[Hashable], X: Table, columns: Integers | None
) -> None:
    """Refuse columns that describe the samples: by name, by dtype, or as fractions among counts."""
    cure = "If the column describes the samples, drop it, or name it in the density's covariates."
    for k in matching_columns(_COVARIATE_NAME, names):
        raise ValueError(f"Column {names[k]!r} is not an amount. {cure} If it is, rename it.")
    if not is_whole.any():
        return
    is_boolean = _boolean_columns(take_columns(X, columns))
    if any(is_boolean) and not all(is_boolean):
        raise ValueError(
            f"Column {names[is_boolean.index(True)]!r} holds True and False, which are not "
            f"amounts. {cure} If they are counts, convert them with .astype(int)."
        )
    if is_whole.all() or is_whole.mean() < 0.75:
        return
    # Measurements are often whole numbers too, but only counts are often exactly 0 or 1.
    others = take_columns(amounts, np.flatnonzero(is_whole))
    n_present, n_ones = (np.ravel(mask.sum(axis=0)) for mask in (others > 0, others == 1))
    entries = others.data if sparse.issparse(others) else others
    if np.sum((n_ones > 0) & (n_present < others.shape[0])) >= 3 and not np.any(entries % 1):
        fractional = [names[k] for k in np.flatnonzero(~is_whole)]
        raise ValueError(
            f"Column {fractional[0]!r} holds fractions, in a table of counts"
            f"{f' (as do {fractional[1:6]})' if fractional[1:] else ''}. {cure} If it is a part, "
            f"in the same unit as the others, {_CLOSE_FIRST}."
        )


def _boolean_columns(table: Table) -> list[bool]:
    if is_frame(table):
        return [str(dtype).lower().startswith("bool") for dtype in table.dtypes]
    first_row = table[0] if table.dtype == object else []
    return [isinstance(entry, bool | np.bool_) for entry in first_row]


def _refuse_transposed(amounts: Table, is_whole: Booleans) -> None:
    """Refuse columns that were closed to one sum, unless the rows have one sum too."""

    def are_equal(sums: Floats) -> bool:
        return bool(np.ptp(sums) <= 2 * _ROUNDING * sums.max() < np.inf)

    n_parts = amounts.shape[1]
    if n_parts < 3:
        return
    if not are_equal(np.array([amounts[:, k : k + 1].sum(dtype=np.float64) for k in (0, 1)])):
        return
    values = amounts.astype(np.float64, copy=False)
    column_sums, row_sums = np.ones(values.shape[0]) @ values, values @ np.ones(n_parts)
    if not are_equal(column_sums) or are_equal(row_sums):
        return
    # Long columns of like parts have similar sums anyway. Closed ones agree far better than that.
    is_sparse = sparse.issparse(values)
    squares = (
        np.ravel(values.power(2).sum(0)) if is_sparse else np.einsum("ij,ij->j", values, values)
    )
    if np.ptp(squares) <= 1e-5 * squares.max():
        return  # Equal spreads as well mean standardised columns, not closed ones.
    by_chance = squares.sum() - row_sums @ row_sums / n_parts
    observed = n_parts * (column_sums.var() + is_whole.all() / 12)  # Whole sums can tie by luck.
    ratio = np.sqrt(observed / by_chance)
    if by_chance > 1e-9 * squares.sum() and ratio < 0.1 and ratio ** (n_parts - 1) < 1e-6:
        raise ValueError(
            f"X looks transposed: each of its columns sums to {column_sums.mean():.4g}, and its "
            "rows have no common sum. Samples must be rows and parts columns, so pass X.T. If the "
            f"rows are the samples, {_CLOSE_FIRST}."
        )


def _refuse_stacked_ranks(head: Floats, names: list[Hashable]) -> None:
    """Refuse taxa such as ``k__B`` and ``k__B|p__F``, if each parent holds all its children."""
    position_of = {name: k for k, name in enumerate(names) if isinstance(name, str)}
    children: dict[int, list[int]] = {}
    for name, k in position_of.items():
        lineage = _CHILD_TAXON.fullmatch(name) if "|" in name or ";" in name else None
        if lineage and lineage[1] in position_of and head[:, k].any():
            children.setdefault(position_of[lineage[1]], []).append(k)
    if not children:
        return
    slack = _ROUNDING * head.max(axis=1)
    if all(np.all(head[:, own].sum(axis=1) <= head[:, k] + slack) for k, own in children.items()):
        parent, (child, *_) = min(children.items())
        raise ValueError(
            f"X has several taxonomic ranks: column {names[parent]!r} includes {names[child]!r}. "
            "Keep the columns of one rank. If the first holds only what was not classified "
            "further, end its label with '|unclassified'."
        )


def _refuse_total(head: Floats, names: list[Hashable]) -> None:
    """Refuse a column that is the sum of all the others, or is at least that and named so."""
    k = int(head.sum(axis=0).argmax())
    total = head[:, k]
    excess = 2 * total - head.sum(axis=1)
    if not np.all(excess >= -_ROUNDING * total) or head.shape[1] < 3 or not total.any():
        return
    shares = head[total > 0] / total[total > 0, None]
    # A steady part may make up half of every row, if the others are just as steady.
    error = np.abs(shares.sum(axis=1) - 2).max() + 1e-9
    if error < min(_ROUNDING, np.ptp(shares, axis=0).max() / 10) or matching_columns(
        _TOTAL_NAME, [names[k]]
    ):
        raise ValueError(
            f"Column {names[k]!r} is the total of the other columns, so they would all seem linked "
            "to it. Drop it, since it says nothing that they do not. If it includes parts that are "
            "not listed, replace it with a column 'other' that holds only those."
        )


def _refuse_subtotal(amounts: Table, names: list[Hashable]) -> None:
    """Refuse a column that is the sum of some of the others."""
    n_rows, n_parts = amounts.shape
    if not 3 <= n_parts <= _MOST_PARTS_FOR_SUBTOTALS:
        return
    sample = to_dense(amounts[:: max(n_rows // (2 * n_parts + FIRST_ROWS), 1)])
    sample = sample / sample.max()
    order = np.argsort(sample.sum(axis=0))
    products = (sample.T @ sample)[order][:, order]
    norms = np.sqrt(products.diagonal()) + 1e-100
    # In this order, a small pivot marks a column that is a combination of smaller ones.
    pivots = np.linalg.cholesky(products / norms / norms[:, None] + 1e-10 * np.eye(n_parts))
    for k in order[pivots.diagonal() < 1e-3][:-21:-1]:
        total, tolerance = sample[:, k], 1e-3 * sample[:, k].std()
        fits_within = np.all(sample <= total[:, None] + tolerance, axis=0) & sample.any(axis=0)
        fits_within[k] = False
        candidates = sample[:, fits_within]
        # Rare parts add up to each other by chance, but not in many different values.
        if np.any(candidates.sum(axis=1) < total - tolerance) or len(np.unique(total)) < 10:
            continue
        chosen = nnls(candidates, total, maxiter=30 * n_parts)[0] > 0.5
        if chosen.sum() > 1 and np.abs(candidates @ chosen - total).max() <= tolerance:
            parts = [names[j] for j in np.flatnonzero(fits_within)[chosen]]
            raise ValueError(
                f"Column {names[k]!r} is the sum of {len(parts)} other columns, starting with "
                f"{parts[:3]}, so they would seem linked to it. Keep either the sum or its parts."
            )


def _refuse_logarithms(head: Floats, is_whole: Booleans) -> None:
    """Refuse ``log(1 + x)`` in any usual base, of counts or of rows scaled to one sum."""
    if is_whole.all() or not np.log10(2) - _ROUNDING < head.max() < 50:
        return
    # Any whole number is the logarithm of another in base 2 or 10, so those say nothing.
    fractions = np.unique(head[np.abs(head - np.rint(head)) > 1e-3])[:FIRST_ROWS]
    if len(fractions) < 2:
        return
    row_sums = head.sum(axis=1)
    row_spread = np.ptp(row_sums) / row_sums.max()
    for base, undo in (np.e, "numpy.expm1(X)"), (2, "2 ** X - 1"), (10, "10 ** X - 1"):
        counts = np.rint(base**fractions)
        error = np.abs(base**fractions / counts - 1).max() + 1e-13
        # Any number is this close to a whole one with the chance 2 * error * count.
        log_chance = np.log(np.minimum(2 * error * np.unique(counts), 1)).sum()
        is_logged = counts[0] > 1 and log_chance < LOG_NEGLIGIBLE_CHANCE
        if not is_logged and row_spread > _ROUNDING:
            totals = (base**head - 1).sum(axis=1)
            is_logged = np.ptp(totals) < 1e-3 * row_spread * totals.max()
        if is_logged:
            raise ValueError(
                f"X holds logarithms, log(1 + amount) in base {base:.3g}, and their ratios mean "
                f"nothing. Pass the amounts, {undo}. To analyse the logarithms, {_CLOSE_FIRST}."
            )
