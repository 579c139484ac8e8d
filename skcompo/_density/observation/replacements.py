"""Recognising zeros that were replaced: they are tied for the smallest in their part or row."""

import numpy as np

from skcompo._utils.amounts import close_rows
from skcompo._utils.typing import Booleans, Floats

# Equal amounts stay this close as shares, even after a round trip through float32.
SAME = 1 + 1e-6
# Fewer rows than this may tie at a part's smallest value through rounding alone.
_FEWEST_TIES = 5


def find_replacements(values: Floats, shares: Floats, gaps: Booleans | None) -> Floats:
    """Each part's smallest value if that stands for a zero, and otherwise 0.

    It does if it is at least twice as common as the part's next value, or if it does in another
    part. A repeated row ties every part and proves nothing, so only distinct rows count.
    """
    values = values if gaps is None else np.where(gaps, np.inf, values)
    smallest = values.min(axis=0)
    at_smallest = values <= SAME * smallest
    replacements = []
    if np.count_nonzero(at_smallest) >= len(smallest) - 1 + _FEWEST_TIES:
        fingerprints = np.vecdot(shares, shares).astype(np.float32)
        for part in np.flatnonzero((at_smallest.sum(axis=0) >= _FEWEST_TIES) & (smallest > 0)):
            tied, column = at_smallest[:, part], values[:, part]
            next_value = column.min(where=~tied, initial=np.inf)
            n_tied, n_next = (
                len(np.unique(fingerprints[rows]))
                for rows in (tied, ~tied & (column <= SAME * next_value))
            )
            # A constant part was never detected only if nothing else is as small.
            is_lowest = next_value < np.inf or smallest[part] <= SAME * smallest.min()
            is_minor = shares[tied, part].max() < 0.5  # Beside traces, a share of 1 ties too.
            if is_lowest and is_minor and n_tied >= max(_FEWEST_TIES, 2 * n_next):
                replacements.append(smallest[part])
    if not replacements:
        return np.zeros_like(smallest)
    return np.where(_are_same(smallest[:, None], np.array(replacements)).any(axis=1), smallest, 0)


def which_replaced(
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
        at_minimum = at_row_minimum(amounts, gaps)
        replaced |= at_minimum & (at_minimum.sum(axis=1, keepdims=True) > 1)
    return replaced


def at_row_minimum(amounts: Floats, gaps: Booleans | None) -> Booleans:
    """The positive entries that are the smallest of their row, unless the whole row is equal."""
    lowest = (amounts if gaps is None else np.where(gaps, np.inf, amounts)).min(axis=1)
    ceiling = np.where(SAME * lowest < amounts.max(axis=1), SAME * lowest, 0)
    return (amounts <= ceiling[:, None]) & (amounts > 0)


def _are_same(values: Floats, targets: Floats) -> Booleans:
    return (values <= targets * SAME) & (values > targets / SAME)
