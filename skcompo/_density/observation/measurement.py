"""How a table was measured: which entries are counts, and what its zeros mean.

Three rules are applied to the training table, once for each block of parts:

1. Whole numbers are counts if they vary at least about as much as counting would make them.
2. A zero among measurements is below a limit. Unless that is given, it follows from the smallest
   positive shares of the zero's part and, among shares of counts, of its row. If dilute rows have
   more zeros, the limit is fixed in the table's unit, and is the part's smallest amount.
3. Entries that are tied for the smallest in their part or row stand for zeros that were replaced.

New rows are then read by what was learnt, each row by itself.
"""

from dataclasses import dataclass

import numpy as np

from skcompo._density.observation.counts import (
    DEEPEST,
    are_whole,
    ends_abruptly,
    find_pseudocount,
    find_smallest_counts,
    recorded_zeros,
    smallest_positive,
    vary_like_counts,
)
from skcompo._density.observation.entries import BELOW, COUNT, EXACT, MISSING, Entries
from skcompo._density.observation.replacements import (
    SAME,
    at_row_minimum,
    find_replacements,
    which_replaced,
)
from skcompo._utils.amounts import close_rows
from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Booleans, Floats

# The automatic limit of a zero, as a fraction of the smallest share that was detected.
LIMIT_FRACTION = 0.7
# The limit of a part that is mostly undetected still follows from the low end of its shares.
_HIGHEST_LIMIT_QUANTILE = 0.401
# Just above a half, so that rounding cannot decide an even split.
_MAJORITY = 0.501
# In standard errors: how far below 0 the correlation of the rows' levels and zeros must be.
_CLEAR_CORRELATION = 3.0


@stored_record("measurement")
@dataclass(frozen=True)
class Measurement:
    """What ``learn_measurement`` found in one block of parts. Arrays have shape (n_parts,)."""

    counts: bool  # Whether the block holds counts.
    pseudocount: float  # Was added to every count.
    smallest_counts: Floats  # Smaller counts were set to 0.
    given_limits: Floats  # In the table's unit; NaN where the limit is a share.
    limit_shares: Floats  # Each part's automatic limit is ``LIMIT_FRACTION`` times this,
    rows_have_limits: bool  # or, if this is true, times its row's smallest share if that is larger.
    replaced_amounts: Floats  # The amount that stands for a zero in each part, or 0.
    replaced_shares: Floats  # Likewise, for zeros that were replaced after closing.
    replaced_row_minima: bool  # Whether ties at a row's minimum stand for zeros.
    largest_part: int  # Its position. It stands for the level of a row in which nothing was found.

    @classmethod
    def without_training(cls, n_parts: int) -> "Measurement":
        """For a model that has seen no table: the limit of a zero comes from its row."""
        zeros = np.zeros(n_parts)
        return cls(False, 0.0, zeros + 1, zeros + np.nan, zeros, True, zeros, zeros, False, 0)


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
        counts = bool(np.isnan(given_limits).all()) and vary_like_counts(amounts, gaps, weights)
    pseudocount = 0.0
    smallest_counts: Floats = np.ones(amounts.shape[1])
    replaced_amounts: Floats = np.zeros(amounts.shape[1])
    replaced_shares = replaced_amounts
    replaced_row_minima = False
    shares = close_rows(amounts, allow_empty=True)
    if counts:
        pseudocount = find_pseudocount(amounts, gaps, weights)
        smallest_counts = find_smallest_counts(np.maximum(amounts - pseudocount, 0), gaps, weights)
    else:
        replaced_amounts = find_replacements(amounts, shares, gaps)
        replaced_shares = find_replacements(shares, shares, gaps)
        n_tied = at_row_minimum(amounts, gaps).sum(axis=1)
        replaced_row_minima = bool(np.average(n_tied >= 3, weights=weights) > _MAJORITY)
        replaced = which_replaced(
            amounts, gaps, replaced_amounts, replaced_shares, replaced_row_minima
        )
        if replaced is not None:
            amounts = amounts * ~replaced
            shares = close_rows(amounts, allow_empty=True)
    limit_shares, rows_have_limits = _find_limit_shares(shares, gaps, weights)
    if (
        not counts
        and _has_fixed_limits(amounts, gaps, weights)
        # Among counts that are read as shares, a row's smallest share already shows its depth.
        and not (rows_have_limits and are_whole(amounts).all())
    ):
        smallest = smallest_positive(amounts, default=1.0)
        given_limits = np.where(np.isnan(given_limits), smallest, given_limits)
    return Measurement(
        bool(counts),
        pseudocount,
        smallest_counts,
        given_limits,
        limit_shares,
        rows_have_limits,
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
        rows = ~are_whole(amounts).all(axis=1) | (amounts.sum(axis=1) > DEEPEST)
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


def _split_gaps(amounts: Floats) -> tuple[Floats, Booleans | None]:
    """The table with 0 in its gaps, and where they are if there are any."""
    if not np.isnan(amounts.min()):
        return amounts, None
    gaps = np.isnan(amounts)
    return np.where(gaps, 0.0, amounts), gaps


def _read_counts(amounts: Floats, measurement: Measurement) -> Entries:
    values = np.maximum(amounts - measurement.pseudocount, 0)
    kinds = np.full(values.shape, COUNT, dtype=np.int8)
    given = measurement.given_limits
    limits = np.where(np.isnan(given), measurement.smallest_counts, given)
    if limits.max() > 1:
        removed = (values == 0) & (limits > 1)
        # Half a count below the limit, as a continuity correction.
        kinds[removed], values = BELOW, np.where(removed, limits - 0.5, values)
    return Entries(kinds, values)


def _read_measurements(
    amounts: Floats, gaps: Booleans | None, measurement: Measurement, limit_fraction: float
) -> Entries:
    replaced = which_replaced(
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
    smallest = measurement.limit_shares
    if measurement.rows_have_limits:
        smallest = np.maximum(smallest, np.where(zeros, 1, shares).min(axis=1, keepdims=True))
    given = measurement.given_limits
    limits = np.where(np.isnan(given), limit_fraction * smallest, given / totals)
    if replaced is not None:  # Whatever stood in for a zero was itself within the limit.
        limits = np.maximum(limits, amounts / totals * (limit_fraction / LIMIT_FRACTION))
    return Entries(zeros * np.int8(BELOW), np.where(zeros, limits, shares))


def _find_limit_shares(
    shares: Floats, gaps: Booleans | None, weights: Floats
) -> tuple[Floats, bool]:
    """``Measurement.limit_shares`` and ``Measurement.rows_have_limits``."""
    smallest = smallest_positive(shares, default=1.0)
    zeros = recorded_zeros(shares, gaps)
    if not zeros.any():
        return smallest, True
    # Among shares of counts, a row's smallest shows what the row could detect. Such rows are
    # recognised by their three smallest values, which are usually within a factor of 3.
    rows, positive = zeros.any(axis=1), np.where(shares > 0, shares, np.nan)
    lowest = np.sort(positive[rows], axis=1)
    has_small_counts = lowest[:, min(2, len(smallest) - 1)] <= 3 * SAME * lowest[:, 0]
    if np.average(has_small_counts, weights=weights[rows]) > _MAJORITY:
        return smallest, True
    # Otherwise each part has a limit in the laboratory's unit, which closing has blurred. Its
    # smallest share comes from the row with the largest total, and is far too low for the others.
    for part in np.flatnonzero(zeros.any(axis=0) & shares.any(axis=0)):
        seen = shares[:, part] > 0
        odds = weights[zeros[:, part]].sum() / weights[seen].sum()
        level = min(_MAJORITY * odds, _HIGHEST_LIMIT_QUANTILE)
        smallest[part] = np.quantile(
            shares[seen, part], level, method="inverted_cdf", weights=weights[seen]
        )
    return smallest, False


def _has_fixed_limits(amounts: Floats, gaps: Booleans | None, weights: Floats) -> bool:
    """Whether the zeros come from limits in the table's unit, which the rows' levels move across.

    Limits that go by shares would then turn a dilution into a change of composition. The signs are
    that dilute rows have more zeros, and that most zeros are in parts whose values end abruptly.
    """
    zeros = recorded_zeros(amounts, gaps)
    if not zeros.any():
        return False
    is_detected = amounts > 0
    # A row's level compares its detected parts with their usual amounts, so zeros do not lower it.
    usual = weights @ amounts / np.maximum(weights @ is_detected, 1e-300)
    rows = is_detected.any(axis=1)
    levels = np.log(amounts.sum(axis=1)[rows] / (is_detected @ usual)[rows])
    covariance = np.cov(levels, zeros.sum(axis=1)[rows], aweights=weights[rows], ddof=0)
    error = np.sqrt(covariance[0, 0] * covariance[1, 1] / weights[rows].sum())
    if covariance[0, 1] >= -_CLEAR_CORRELATION * error - 1e-12:
        return False
    n_zeros = weights @ zeros * is_detected.any(axis=0)
    n_cut_off = sum(
        n_zeros[part]
        for part in np.flatnonzero(n_zeros)
        if ends_abruptly(amounts[is_detected[:, part], part], weights[is_detected[:, part]])
    )
    return bool(n_cut_off > _MAJORITY * n_zeros.sum())
