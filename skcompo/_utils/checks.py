"""Refusing what would be analysed without complaint, but is not the data that the user meant.

Each check looks for an exact pattern that measurements all but never show by chance. It looks at
the first rows, and reads the rest only if those are suspect. Each message names the cure, and the
way out for a table that really is as it should be.
"""

import re
import unicodedata
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import nnls

from skcompo._utils.extras import import_extra
from skcompo._utils.labels import show_label
from skcompo._utils.tables import column_names, is_frame, take_columns, to_dense
from skcompo._utils.typing import Booleans, Floats, Integers, Table

_FIRST_ROWS = 64
_FEWEST_ROWS = 5  # In fewer, small whole numbers show any pattern by chance.
_LOG_NEGLIGIBLE_CHANCE = np.log(1e-9)
_ROUNDING = 0.01  # Sums in published tables are off by up to this share.
_MOST_PARTS_FOR_SUBTOTALS = 500  # That search takes time in the cube of the parts.

_NO_NAME = re.compile(r"Unnamed: \d+.*|\s*")
_NUMBERING_NAME = re.compile(
    r"(.*[ _.])?id|index|label|level_\d+|__index_level_\d+__|\.\.\.\d+"
    r"|(cell|track|object|image|frame|field|fov|well|plate|replicate|sample|subject|row)"
    r"[ _.]?(id|index|idx|label|number|num|no|nr)?",
    re.IGNORECASE,
)
_TOTAL_NAME = re.compile(r".*(total|sum|depth|library.?size).*", re.IGNORECASE)
# In these cases only: AGE and LAT, for example, are proteins.
_COVARIATE_NAME = re.compile(r"pH|BMI|[Aa]ge|[Yy]ear|[Tt]emperature|[Ll]atitude|[Ll]ongitude")
_CHILD_TAXON = re.compile(r"(.*[^|;\s])\s*[|;]\s*[^|;]+")

_DROP_INDEX = "Drop it, or make it the index, as pandas.read_csv(file, index_col=0) does."
_CLOSE_FIRST = "divide each row by its sum first"


def check_columns_are_named(X: Table, columns: Integers | None = None) -> None:
    """Raise if one of these columns of a frame had an empty header in its file."""
    names = column_names(X, columns) if is_frame(X) else []
    for k in _named(_NO_NAME, names):
        raise ValueError(
            f"Column {names[k]!r} has no name of its own, as happens to a saved index, or after a "
            f"comma at the end of each line. {_DROP_INDEX} If it holds data, name it."
        )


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
    names, head = column_names(X, columns), _first_rows(amounts)
    is_whole = (head == np.rint(head)).all(axis=0)
    with np.errstate(all="ignore"):  # A sum that overflows matches nothing.
        _refuse_numbering(amounts, head, is_whole, names, f"If it is a part, {_CLOSE_FIRST}.")
        _refuse_covariates(amounts, is_whole, names, X, columns)
        _refuse_transposed(amounts, is_whole)
        if len(head) >= _FEWEST_ROWS:
            _refuse_stacked_ranks(head, names)
            _refuse_total(head, names)
            _refuse_subtotal(amounts, names)
            _refuse_logarithms(head, is_whole)


def check_responses(
    responses: Floats, X: Table, columns: Integers, codes: Integers, groups: Integers | None
) -> None:
    """Raise if a response is a row number or, in a labelled table, describes the experiment.

    Parameters
    ----------
    responses : ndarray of shape (n_cells, n_responses)
        With gaps as NaN or inf.
    X, columns
        The table that they were read from, and their positions in it.
    codes, groups : ndarray of shape (n_cells,)
        The number of each cell's input, and of its group if there are groups.
    """
    names, head = column_names(X, columns), _first_rows(responses)
    is_whole = ((head == np.rint(head)) | np.isnan(head)).all(axis=0)
    way_out = "If it is a response, such as a rank, standardise it."
    with np.errstate(invalid="ignore"):
        _refuse_numbering(responses, head, is_whole, names, way_out, codes)
    if not is_frame(X) or len(codes) < 2 * _FEWEST_ROWS:
        return
    suspects = np.flatnonzero(is_whole | _is_constant_within(head, codes[: len(head)]))
    faults = {k: _experimental_role(responses[:, k], codes, groups) for k in suspects}
    faults = {k: fault for k, fault in faults.items() if fault}
    if 0 < len(faults) < len(names):  # If every column is like that, it is a noiseless channel.
        k = min(faults)
        raise ValueError(
            f"Column {names[k]!r} of X {faults[k]}, so it would give the stimulus away. Drop it. "
            "If it really is a response, pass X as an array, without labels."
        )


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


def _first_rows(numbers: Table) -> Floats:
    """Fewer of a table so wide that they would take much memory."""
    return to_dense(numbers[: max(min(_FIRST_ROWS, 2**22 // numbers.shape[1]), 2 * _FEWEST_ROWS)])


def _named(pattern: re.Pattern[str], names: list[Hashable]) -> list[int]:
    """The columns whose label, or its first level, matches."""
    firsts = (name[0] if isinstance(name, tuple) and name else name for name in names)
    return [k for k, name in enumerate(firsts) if isinstance(name, str) and pattern.fullmatch(name)]


def _refuse_numbering(
    numbers: Table,
    head: Floats,
    is_whole: Booleans,
    names: list[Hashable],
    way_out: str,
    codes: Integers | None = None,
) -> None:
    """Refuse a saved index, a row counter, or a column of identifiers."""
    if not is_whole.any():
        return
    for k in _named(_NUMBERING_NAME, names):
        if is_whole[k]:
            raise ValueError(
                f"Column {names[k]!r} holds whole numbers, and by its name they number the rows, "
                f"cells or samples. {_DROP_INDEX} If it holds data, rename it."
            )
    n_rows = numbers.shape[0]
    if n_rows < 2 * _FEWEST_ROWS:
        return
    is_distinct = np.diff(np.sort(head, axis=0), axis=0).all(axis=0)
    is_crowded = np.ptp(head, axis=0) < n_rows**2 / (-2 * _LOG_NEGLIGIBLE_CHANCE) + 2 * n_rows
    suspects = np.flatnonzero(is_whole & (_counts_up(head) | (is_distinct & is_crowded)))
    if not len(suspects):
        return
    values = to_dense(take_columns(numbers, suspects))
    is_counter = _counts_up(values) | [_never_repeats(column) for column in values.T]
    if codes is not None:  # In a noiseless channel, the response counts up if the input does.
        is_counter &= ~_is_constant_within(values, codes)
    if 0 < is_counter.sum() < len(names):  # If every column does, they are ranks, or an exercise.
        raise ValueError(
            f"Column {names[suspects[is_counter][0]]!r} counts the rows, as a saved index does. "
            f"{_DROP_INDEX} {way_out}"
        )


def _counts_up(values: Floats) -> Booleans:
    """Which columns rise by 1 from row to row, apart from a few skips or fresh starts."""
    return np.asarray(np.mean(np.diff(values, axis=0) == 1, axis=0) > 0.9)


def _never_repeats(column: Floats) -> bool:
    """Whether these are whole numbers in so narrow a range that measured ones would have ties."""
    span = np.ptp(column) + 1
    if not span >= len(column) or np.any(column % 1):
        return False
    log_chance = np.log1p(-np.arange(len(column)) / span).sum()  # As in the birthday problem.
    return bool(log_chance < _LOG_NEGLIGIBLE_CHANCE and len(np.unique(column)) == len(column))


def _refuse_covariates(
    amounts: Table, is_whole: Booleans, names: list[Hashable], X: Table, columns: Integers | None
) -> None:
    """Refuse columns that describe the samples: by name, by dtype, or as fractions among counts."""
    cure = "If the column describes the samples, drop it, or name it in the density's covariates."
    for k in _named(_COVARIATE_NAME, names):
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
    if error < min(_ROUNDING, np.ptp(shares, axis=0).max() / 10) or _named(_TOTAL_NAME, [names[k]]):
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
    sample = to_dense(amounts[:: max(n_rows // (2 * n_parts + _FIRST_ROWS), 1)])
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
    fractions = np.unique(head[np.abs(head - np.rint(head)) > 1e-3])[:_FIRST_ROWS]
    if len(fractions) < 2:
        return
    row_sums = head.sum(axis=1)
    row_spread = np.ptp(row_sums) / row_sums.max()
    for base, undo in (np.e, "numpy.expm1(X)"), (2, "2 ** X - 1"), (10, "10 ** X - 1"):
        counts = np.rint(base**fractions)
        error = np.abs(base**fractions / counts - 1).max() + 1e-13
        # Any number is this close to a whole one with the chance 2 * error * count.
        log_chance = np.log(np.minimum(2 * error * np.unique(counts), 1)).sum()
        is_logged = counts[0] > 1 and log_chance < _LOG_NEGLIGIBLE_CHANCE
        if not is_logged and row_spread > _ROUNDING:
            totals = (base**head - 1).sum(axis=1)
            is_logged = np.ptp(totals) < 1e-3 * row_spread * totals.max()
        if is_logged:
            raise ValueError(
                f"X holds logarithms, log(1 + amount) in base {base:.3g}, and their ratios mean "
                f"nothing. Pass the amounts, {undo}. To analyse the logarithms, {_CLOSE_FIRST}."
            )


def _experimental_role(column: Floats, codes: Integers, groups: Integers | None) -> str | None:
    """What a response column says about the experiment, if it is too regular to be measured."""
    present = np.isfinite(column)
    values, levels, sizes = np.unique(column[present], return_inverse=True, return_counts=True)
    if not 2 <= len(values) <= present.sum() / 2:
        return None
    if _is_constant_within(levels, codes[present]):
        return "has one value for each input, as a copy of y does"
    if np.any(values % 1):
        return None
    if groups is not None:
        own = groups[present]
        if _is_constant_within(levels, own) and _is_constant_within(own, levels):
            return "has one value for each group, as a copy of groups does"
    is_in_runs = np.count_nonzero(np.diff(levels)) == len(values) - 1
    is_numbered = np.ptp(values) == len(values) - 1 and sizes.min() > 1
    if (is_in_runs or is_numbered) and _is_constant_within(codes[present], levels):
        return (
            "numbers the cells, tracks or wells, and each number has one input. (If a cell has "
            "several rows, pivot the table to one row a cell.) It is no measurement"
        )
    return None


def _is_constant_within(values: NDArray[Any], codes: Integers) -> Any:
    """Whether rows with the same code have the same value; one answer a column, for a table."""
    some_row = np.zeros(codes.max() + 1, dtype=np.intp)
    some_row[codes] = np.arange(len(codes))
    return np.all(values == values[some_row[codes]], axis=0)


def _comparable_labels(index: Any, other: Any) -> NDArray[Any]:
    """The labels of a pandas index, with text read as numbers if the other index has numbers."""
    if other.dtype.kind in "iuf" and index.dtype.kind == "O" and index.nlevels == 1:
        numbers = import_extra("pandas").to_numeric(index, errors="coerce")
        return np.where(numbers.isna(), index.to_numpy(object), numbers.to_numpy(object))
    return np.asarray(index.to_numpy(object) if index.dtype.kind in "iuf" else index.map(str))
