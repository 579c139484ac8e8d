"""Recognising counts, and what was done to them before they reached the model."""

import numpy as np

from skcompo._utils.typing import Booleans, Floats

# Beyond this total, counting noise is lost in rounding, and a row is taken as measured.
DEEPEST = 1e11
# Fewer values than this at the table's minimum, in parts that have zeros, are just a lower tail.
_FEWEST_AT_A_THRESHOLD = 5
# A limit is inferred only if a part's minimum, times the number of its values below twice that
# minimum, reaches this. Otherwise small counts could be absent by chance.
_CLEAR_LIMIT = 30
# Up to this share of zeros, taking true absences for a limit does little harm.
_FEW_ZEROS = 0.101
# A normal distribution's lowest quarter is twice as wide as its next with this many values, and
# wider with more. Cut off at a limit, it is at most ``_WIDEST_END`` times as wide.
_FEWEST_VALUES, _WIDEST_END = 30, 1.6


def are_whole(amounts: Floats) -> Booleans:
    return amounts == np.rint(amounts)


def recorded_zeros(amounts: Floats, gaps: Booleans | None) -> Booleans:
    """The zeros of a table whose gaps were set to 0 too."""
    return amounts == 0 if gaps is None else (amounts == 0) & ~gaps


def vary_like_counts(amounts: Floats, gaps: Booleans | None, weights: Floats) -> bool:
    """Whether these are whole numbers, with no less than the variance of multinomial counts."""
    if not (are_whole(amounts[0]).all() and are_whole(amounts).all()):
        return False
    totals = amounts.sum(axis=1)
    if _are_rounded_shares(amounts, totals) or totals.min() > DEEPEST:
        return False
    # Weights count as repeated rows, within a range that keeps the sums below finite.
    weights = weights / weights.max() * np.clip(weights.max(), 1, 1e20)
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


def _are_rounded_shares(amounts: Floats, totals: Floats) -> bool:
    """Whether the rows add up to about 100, or a million, where counts would to exactly that.

    Beyond percentages, it matters only if a zero stands for more than a count or two.
    """
    scale = 10 ** max(np.rint(np.log10(totals.max() + 1)), 2)
    if not 0 < np.abs(totals - scale).max() <= 1 + np.sqrt(amounts.shape[1]):
        return False
    row_minima = smallest_positive(amounts.T, default=1.0)
    return bool(scale == 100 or (amounts.min() == 0 and np.median(row_minima) > 2))


def find_pseudocount(counts: Floats, gaps: Booleans | None, weights: Floats) -> float:
    """The smallest positive count, if it is as common as zeros would be while they are absent.

    In real counts that have at least as many ones as twos, zeros are at least half as common as
    ones (Chao 1984, Scand J Stat 11:265).
    """
    smallest = float(smallest_positive(counts, default=1.0).min())
    zeros = recorded_zeros(counts, gaps)
    n_zeros, n_smallest, n_next = (
        weights @ entries.sum(axis=1)
        for entries in (zeros, counts == smallest, counts == smallest + 1)
    )
    is_added = n_smallest >= max(n_next, 10 * (n_zeros + 1)) and counts.max() > smallest
    return smallest if is_added else 0.0


def find_smallest_counts(counts: Floats, gaps: Booleans | None, weights: Floats) -> Floats:
    """For each part, the count below which values were recorded as 0.

    A denoiser sets one such threshold for the table. Laboratories report whole numbers too, with a
    limit for each part. Either shows as values that pile up at the minimum, with only zeros below.
    """
    own = smallest_positive(counts, default=1.0)
    zeros = recorded_zeros(counts, gaps)
    totals = counts.sum(axis=1)
    zeros &= totals[:, None] > own  # A shallow row explains its own zeros.
    n_lowest = weights @ ((counts > 0) & (counts <= 1.1 * own.min())) @ zeros.any(axis=0)
    # Rows of one part each have no small counts either, but their minimum is the whole row.
    is_small = 2 * own.min() <= np.average(totals, weights=weights)
    threshold = own.min() if is_small and n_lowest >= _FEWEST_AT_A_THRESHOLD else 1.0
    n_near = weights @ ((counts > 0) & (counts < 2 * own))
    has_limit = zeros.any(axis=0) & (own > 1) & (own * n_near >= _CLEAR_LIMIT * threshold)
    # Many zeros could also be true absences, so they need more evidence, from most such parts.
    is_doubtful = weights @ zeros > _FEW_ZEROS * weights.sum()
    for part in np.flatnonzero(has_limit & is_doubtful):
        seen = counts[:, part] > 0
        has_limit[part] = ends_abruptly(counts[seen, part], weights[seen])
    is_laboratorys = 2 * np.sum(has_limit & is_doubtful) >= np.sum(is_doubtful)
    return np.where(has_limit & is_laboratorys, own, threshold)


def ends_abruptly(values: Floats, weights: Floats) -> bool:
    """Whether the lowest quarter of the logarithms is hardly wider than the next, as no tail is."""
    quantiles = np.quantile(values, [0, 0.251, 0.501], method="inverted_cdf", weights=weights)
    lowest, second = np.diff(np.log(quantiles))
    return bool(weights.sum() >= _FEWEST_VALUES and lowest <= _WIDEST_END * second)


def smallest_positive(values: Floats, default: float) -> Floats:
    """For each part. One that has no positive value gets the table's, or else the default."""
    smallest = values.min(axis=0)
    if smallest.min() > 0:
        return smallest
    smallest = np.where(values > 0, values, np.inf).min(axis=0)
    fallback = smallest.min() if smallest.min() < np.inf else default
    return np.where(smallest < np.inf, smallest, fallback)
