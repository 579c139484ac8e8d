"""How a table was measured: which entries are counts, and what its zeros mean.

Three rules are applied to the training table, once for each block of parts:

1. Whole numbers are counts if they vary at least about as much as counting would make them.
2. A zero among measurements is below a limit. Unless that is given, it follows from the smallest
   positive shares of the zero's part and of its row.
3. Entries that are tied for the smallest in their part or row stand for zeros that were replaced.

New rows are then read by what was learnt, each row by itself.
"""

from dataclasses import dataclass

import numpy as np

from skcompo._density.observation.entries import BELOW, COUNT, EXACT, MISSING, Entries
from skcompo._utils.amounts import close_rows
from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Booleans, Floats

# The automatic limit of a zero, as a fraction of the smallest share that was detected.
LIMIT_FRACTION = 0.7
# Equal amounts stay this close as shares, even after a round trip through float32.
_SAME = 1 + 1e-6
# Fewer rows than this may tie at a part's smallest value through rounding alone.
_FEWEST_TIES = 5
# Beyond this total, counting noise is lost in rounding, and a row is taken as measured.
_DEEPEST = 1e11


@stored_record("measurement")
@dataclass(frozen=True)
class Measurement:
    """What ``learn_measurement`` found in one block of parts. Arrays have shape (n_parts,)."""

    counts: bool
    pseudocount: float  # Was added to every count.
    smallest_count: float  # Smaller counts were set to 0.
    given_limits: Floats  # In the table's unit; NaN where the limit is automatic.
    smallest_shares: Floats
    ceilings: Floats  # A row's smallest share raises a part's limit no further than this.
    replaced_amounts: Floats  # The amount that stands for a zero in each part, or 0.
    replaced_shares: Floats  # Likewise, for zeros that were replaced after closing.
    replaced_row_minima: bool
    largest_part: int

    @classmethod
    def without_training(cls, n_parts: int) -> "Measurement":
        """For a model that has seen no table: the limit of a zero comes from its row."""
        zeros = np.zeros(n_parts)
        return cls(False, 0.0, 1.0, zeros + np.nan, zeros, zeros + 1, zeros, zeros, False, 0)


def learn_measurement(
    amounts: Floats, weights: Floats, counts: bool | None, given_limits: Floats
) -> Measurement:
    """Apply the three rules to a training table.

    Parameters
    ----------
    amounts : ndarray of shape (n_rows, n_parts)
        Non-negative, with NaN for gaps.
    weights : ndarray of shape (n_rows,)
    counts : bool or None
        Whether the table holds counts. None decides by the first rule.
    given_limits : ndarray of shape (n_parts,)
        Detection limits in the table's unit, with NaN where there is none.
    """
    amounts, gaps = _split_gaps(amounts)
    if counts is None:
        counts = bool(np.isnan(given_limits).all()) and _vary_like_counts(amounts, gaps, weights)
    pseudocount, smallest_count = 0.0, 1.0
    replaced_amounts: Floats = np.zeros(amounts.shape[1])
    replaced_shares = replaced_amounts
    replaced_row_minima = False
    shares = close_rows(amounts, allow_empty=True)
    if counts:
        pseudocount = _find_pseudocount(amounts, gaps, weights)
        smallest_count = float(_smallest_positive(amounts - pseudocount, default=1.0).min())
    else:
        replaced_amounts = _find_replacements(amounts, shares, gaps)
        replaced_shares = _find_replacements(shares, shares, gaps)
        n_tied = _at_row_minimum(amounts, gaps).sum(axis=1)
        replaced_row_minima = bool(np.average(n_tied >= 3, weights=weights) > 0.501)
        replaced = _replaced(amounts, gaps, replaced_amounts, replaced_shares, replaced_row_minima)
        if replaced is not None:
            shares = close_rows(amounts * ~replaced, allow_empty=True)
    return Measurement(
        bool(counts),
        pseudocount,
        smallest_count,
        given_limits,
        _smallest_positive(shares, default=1.0),
        _find_ceilings(shares, weights),
        replaced_amounts,
        replaced_shares,
        replaced_row_minima,
        int(np.argmax(weights / weights.max() @ shares)),
    )


def read_entries(
    amounts: Floats, measurement: Measurement, limit_fraction: float = LIMIT_FRACTION
) -> Entries:
    """Say what each entry means. ``amounts`` has shape (n_rows, n_parts), with NaN for gaps."""
    amounts, gaps = _split_gaps(amounts)
    if not measurement.counts:
        entries = _read_measurements(amounts, gaps, measurement, limit_fraction)
    else:
        entries = _read_counts(amounts, measurement)
        # A model of counts can also score shares, such as its own draws.
        rows = ~are_whole(amounts).all(axis=1) | (amounts.sum(axis=1) > _DEEPEST)
        if rows.any():
            measured = _read_measurements(amounts[rows], None, measurement, limit_fraction)
            entries.kinds[rows], entries.values[rows] = measured.kinds, measured.values
    kinds, values = entries.kinds, entries.values
    if gaps is not None:
        kinds[gaps], values[gaps] = MISSING, 1.0
    if kinds.any():
        # A block in which nothing was detected says nothing. One exact entry fixes its level.
        empty = ~entries.detected().any(axis=1)
        kinds[empty], values[empty] = MISSING, 1.0
        kinds[empty, measurement.largest_part] = EXACT
    return Entries(kinds, values)


def are_whole(amounts: Floats) -> Booleans:
    return amounts == np.rint(amounts)


def _split_gaps(amounts: Floats) -> tuple[Floats, Booleans | None]:
    """The table with 0 in its gaps, and where they are if there are any."""
    if not np.isnan(amounts.min()):
        return amounts, None
    gaps = np.isnan(amounts)
    return np.where(gaps, 0.0, amounts), gaps


def _read_counts(amounts: Floats, measurement: Measurement) -> Entries:
    values = np.maximum(amounts - measurement.pseudocount, 0)
    kinds = np.full(values.shape, COUNT, dtype=np.int8)
    limits = np.nan_to_num(measurement.given_limits, nan=measurement.smallest_count)
    if limits.max() > 1:
        removed = (values == 0) & (limits > 1)
        # Half a count below the limit, as a continuity correction.
        kinds[removed], values = BELOW, np.where(removed, limits - 0.5, values)
    return Entries(kinds, values)


def _read_measurements(
    amounts: Floats, gaps: Booleans | None, measurement: Measurement, limit_fraction: float
) -> Entries:
    replaced = _replaced(
        amounts,
        gaps,
        measurement.replaced_amounts,
        measurement.replaced_shares,
        measurement.replaced_row_minima,
    )
    detected = amounts if replaced is None else amounts * ~replaced
    shares = close_rows(detected, allow_empty=True)
    if shares.min() > 0:
        return Entries.exact(shares)
    zeros, totals = shares == 0, detected.sum(axis=1, keepdims=True)
    totals[totals == 0] = 1
    of_rows = np.where(zeros, 1, shares).min(axis=1, keepdims=True)
    smallest = np.clip(of_rows, measurement.smallest_shares, measurement.ceilings)
    given = measurement.given_limits
    limits = np.where(np.isnan(given), limit_fraction * smallest, given / totals)
    if replaced is not None:  # Whatever stood in for a zero was itself within the limit.
        limits = np.maximum(limits, amounts / totals * (limit_fraction / LIMIT_FRACTION))
    return Entries(zeros * np.int8(BELOW), np.where(zeros, limits, shares))


def _vary_like_counts(amounts: Floats, gaps: Booleans | None, weights: Floats) -> bool:
    """Whether these are whole numbers, with no less than the variance of multinomial counts."""
    if not (are_whole(amounts[0]).all() and are_whole(amounts).all()):
        return False
    totals = amounts.sum(axis=1)
    # Rounded percentages add up to about 100. Counts of 100 reads add up to exactly that.
    if 0 < np.abs(totals - 100).max() <= 1 + np.sqrt(amounts.shape[1]) or totals.min() > _DEEPEST:
        return False
    weights = weights / weights.max()
    shares = weights @ amounts / max(weights @ totals, 1e-300)
    expected = np.outer(totals, shares)
    # Pearson's statistic is reliable only where at least one count is expected.
    usable = (expected >= 1) & (shares < 1) & (True if gaps is None else ~gaps)
    misfits = np.divide(
        (amounts - expected) ** 2, expected * (1 - shares), out=0 * expected, where=usable
    )
    n_usable = weights @ usable
    if not n_usable.any():
        return True
    dispersion = np.median((weights @ misfits)[n_usable > 0] / n_usable[n_usable > 0])
    # Counting gives 1. Allow a tenth, the loss of one degree of freedom, and three standard errors.
    return bool(dispersion > 0.9 - 1 / n_usable.max() - 3 * np.sqrt(3 / n_usable.sum()))


def _find_pseudocount(counts: Floats, gaps: Booleans | None, weights: Floats) -> float:
    """The smallest positive count, if it is as common as zeros would be while they are absent.

    In real counts that have at least as many ones as twos, zeros are at least half as common as
    ones (Chao 1984, Scand J Stat 11:265).
    """
    smallest = float(_smallest_positive(counts, default=1.0).min())
    zeros = counts == 0 if gaps is None else (counts == 0) & ~gaps
    n_zeros, n_smallest, n_next = (
        weights @ entries.sum(axis=1)
        for entries in (zeros, counts == smallest, counts == smallest + 1)
    )
    is_added = n_smallest >= max(n_next, 10 * (n_zeros + 1)) and counts.max() > smallest
    return smallest if is_added else 0.0


def _find_replacements(values: Floats, shares: Floats, gaps: Booleans | None) -> Floats:
    """Each part's smallest value if that stands for a zero, and otherwise 0.

    It does if it is at least twice as common as the part's next value, or if it does in another
    part. A repeated row ties every part and proves nothing, so only distinct rows count.
    """
    values = values if gaps is None else np.where(gaps, np.inf, values)
    smallest = values.min(axis=0)
    at_smallest = values <= _SAME * smallest
    replacements = []
    if np.count_nonzero(at_smallest) >= len(smallest) - 1 + _FEWEST_TIES:
        fingerprints = np.vecdot(shares, shares).astype(np.float32)
        for part in np.flatnonzero((at_smallest.sum(axis=0) >= _FEWEST_TIES) & (smallest > 0)):
            tied, column = at_smallest[:, part], values[:, part]
            next_value = column.min(where=~tied, initial=np.inf)
            n_tied, n_next = (
                len(np.unique(fingerprints[rows]))
                for rows in (tied, ~tied & (column <= _SAME * next_value))
            )
            # A constant part was never detected only if nothing else is as small.
            is_lowest = next_value < np.inf or smallest[part] <= _SAME * smallest.min()
            is_minor = shares[tied, part].max() < 0.5  # Beside traces, a share of 1 ties too.
            if is_lowest and is_minor and n_tied >= max(_FEWEST_TIES, 2 * n_next):
                replacements.append(smallest[part])
    if not replacements:
        return np.zeros_like(smallest)
    return np.where(_are_same(smallest[:, None], np.array(replacements)).any(axis=1), smallest, 0)


def _replaced(
    amounts: Floats,
    gaps: Booleans | None,
    replaced_amounts: Floats,
    replaced_shares: Floats,
    replaced_row_minima: bool,
) -> Booleans | None:
    """Which entries stand for zeros. None if the table had no replacement."""
    if not (replaced_amounts.any() or replaced_shares.any() or replaced_row_minima):
        return None
    shares = close_rows(amounts, allow_empty=True)
    replaced = _are_same(amounts, replaced_amounts) | _are_same(shares, replaced_shares)
    if replaced_row_minima:
        at_minimum = _at_row_minimum(amounts, gaps)
        replaced |= at_minimum & (at_minimum.sum(axis=1, keepdims=True) > 1)
    return replaced


def _at_row_minimum(amounts: Floats, gaps: Booleans | None) -> Booleans:
    """The positive entries that are the smallest of their row, unless the whole row is equal."""
    lowest = (amounts if gaps is None else np.where(gaps, np.inf, amounts)).min(axis=1)
    ceiling = np.where(_SAME * lowest < amounts.max(axis=1), _SAME * lowest, 0)
    return (amounts <= ceiling[:, None]) & (amounts > 0)


def _are_same(values: Floats, targets: Floats) -> Booleans:
    return (values <= targets * _SAME) & (values > targets / _SAME)


def _find_ceilings(shares: Floats, weights: Floats) -> Floats:
    """How far a row's smallest share may raise each part's limit.

    Among shares of counts it shows what the row could detect, and then it has company: several
    parts are seen once or twice. Where it stands alone, it says more about its own part, and would
    link that part to the undetected ones. The ceiling is then each part's lower quartile.
    """
    ceilings = np.ones(shares.shape[1])
    if shares.min() > 0:
        return ceilings
    rows, positive = shares.min(axis=1) == 0, np.where(shares > 0, shares, np.nan)
    lowest = np.sort(positive[rows], axis=1)
    has_company = lowest[:, min(2, len(ceilings) - 1)] <= 3 * _SAME * lowest[:, 0]
    if np.average(has_company, weights=weights[rows]) > 0.501:
        return ceilings
    for part in np.flatnonzero((shares.min(axis=0) == 0) & (shares.max(axis=0) > 0)):
        seen = shares[:, part] > 0
        ceilings[part] = np.quantile(
            shares[seen, part], 0.251, method="inverted_cdf", weights=weights[seen]
        )
    return np.where(shares.max(axis=0) > 0, ceilings, _smallest_positive(shares, default=1.0))


def _smallest_positive(values: Floats, default: float) -> Floats:
    """For each part. One that has no positive value gets the table's, or else the default."""
    smallest = values.min(axis=0)
    if smallest.min() > 0:
        return smallest
    smallest = np.where(values > 0, values, np.inf).min(axis=0)
    fallback = smallest.min() if smallest.min() < np.inf else default
    return np.where(smallest < np.inf, smallest, fallback)
