"""Telling copies of a row, as from oversampling or stacking a table twice, from chance ties.

A copy adds no information, but it would be scored by a model that has seen it, and would shrink
every error. Rows that tie by chance are independent observations, and must all be kept.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skcompo._utils.typing import Booleans, Floats, Integers

# With fewer distinct rows than this under every condition, they are the table's possible values.
_FEW_ROWS = 10
# A row this many times as frequent as the rest is a special value, such as no response at all.
_SPECIAL_VALUE_FACTOR = 10
# A row is beyond chance if fewer others than this are expected to match it even nearly.
_LOG_NEGLIGIBLE_MATCHES = np.log(1e-6)
# Chance ties cross conditions, and copies do not. Evidence must outweigh crossings this much.
_EVIDENCE_PER_CROSSING = 10
# One or two ties may be luck, and change no result either way.
_FEWEST_COPIED_ROWS = 3
# Labels that alternate along a column of fewer values may be a noiseless code.
_MANY_VALUES = 100
_FEWEST_MIXED_NEIGHBOURS = 20
# Shared history is looked for in stretches of these lengths, and in up to so many of each.
# Short ones find a brief history, and long ones are needed where values are rounded.
_STRETCHES, _MOST_STRETCHES = (4, 10), 8


def find_copies(
    values: Floats, conditions: Integers | None = None, *, only_sure: bool = False
) -> Booleans:
    """Mark each row that is a copy of an earlier one.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        The measurements. Gaps are NaN, and equal each other.
    conditions : ndarray of shape (n_rows,), optional
        The number, from 0, of each row's stimulus or condition. A copy has that of its original.
    only_sure : bool, default=False
        Mark only rows whose own values rule out chance, whatever the pattern of the other ties.

    Returns
    -------
    is_copy : ndarray of shape (n_rows,)
        False for the first occurrence of a row, and for rows that may well tie by chance.
    """
    is_copy = np.zeros(len(values), dtype=bool)
    if _surely_differ(values):
        return is_copy
    _, first, row_of, counts = np.unique(
        _hash_rows(values), return_index=True, return_inverse=True, return_counts=True
    )
    conditions = np.zeros(len(values), dtype=np.intp) if conditions is None else conditions
    own = conditions[first]
    n_distinct = np.bincount(own)
    if len(first) == len(values) or n_distinct.max() < _FEW_ROWS:
        return is_copy

    usual_count = (np.bincount(own, counts)[own] - counts) / np.maximum(n_distinct[own] - 1, 1)
    is_tied = (counts > 1) & (counts < _SPECIAL_VALUE_FACTOR * usual_count)
    crosses = np.bincount(row_of, conditions != own[row_of]) > 0
    distinct = values[first]
    is_beyond_chance = is_tied.copy()
    is_beyond_chance[is_tied] = _log_near_matches(distinct, is_tied) < _LOG_NEGLIGIBLE_MATCHES
    needed = _FEWEST_COPIED_ROWS + _EVIDENCE_PER_CROSSING * np.sum(is_beyond_chance & crosses)
    if is_beyond_chance.sum() < needed:
        is_beyond_chance[:] = False  # Columns that depend on each other can tie together.

    # With one measured column, any tie might be chance. But chance ties would cross conditions
    # about as often as neighbouring values do.
    is_doubtful = is_tied & ~is_beyond_chance
    needed = _FEWEST_MIXED_NEIGHBOURS + _EVIDENCE_PER_CROSSING * np.sum(is_doubtful & crosses)
    is_copied = is_beyond_chance
    may_suffice = not only_sure and 2 * is_doubtful.sum() >= needed
    if may_suffice and _mixed_neighbours(distinct, own, is_doubtful) >= needed:
        is_copied = is_tied
    is_copy = (is_copied & ~crosses)[row_of]
    is_copy[first] = False
    return is_copy


def join_relatives(
    tracks: Floats, conditions: Integers, groups: Integers | None
) -> Integers | None:
    """The groups, joined wherever a stretch of one row is a copy of that of another.

    Lineage exports repeat a mother's frames in each daughter. A classifier that has seen one sister
    would know the other. Without such rows, ``groups`` is returned as it is, even if it is None.

    Parameters
    ----------
    tracks : ndarray of shape (n_rows, n_columns)
        Distinct rows, with each marker's frames side by side and in order.
    conditions, groups : ndarray of shape (n_rows,)
        Numbers from 0. Without groups, each row is its own.
    """
    units = np.arange(len(tracks)) if groups is None else groups
    links = [units[_find_shared(stretch, conditions)] for stretch in _stretches(tracks)]
    if all(np.array_equal(*pairs) for pairs in links):
        return groups
    ends, n_units = np.hstack(links), units.max() + 1
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(n_units, n_units))
    return np.unique(connected_components(graph, directed=False)[1][units], return_inverse=True)[1]


def _stretches(tracks: Floats) -> Iterator[Floats]:
    n_columns = tracks.shape[1]
    for length in _STRETCHES:
        count = min(_MOST_STRETCHES, -(-n_columns // length)) if n_columns > length else 0
        for start in np.linspace(0, n_columns - length, count).astype(int):
            yield tracks[:, start : start + length]


def _find_shared(stretch: Floats, conditions: Integers) -> Integers:
    """Pairs of rows, of shape (2, n_pairs), in which this stretch is equal beyond chance."""
    no_pairs = np.empty((2, 0), dtype=np.intp)
    if _surely_differ(stretch):
        return no_pairs
    # Frames of a smooth track tie together by chance, but its steps do not. Single precision makes
    # equal steps between rounded values equal numbers.
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(stretch, prepend=0).astype(np.float32).astype(float)
    # Padding, gaps and saturation are no history.
    rows = np.flatnonzero(np.mean(np.abs(steps[:, 1:]) > 0, axis=1) > 0.5)
    steps = steps[rows]
    is_copy = find_copies(steps, conditions[rows], only_sure=True)
    if (
        not is_copy.any()
        or _EVIDENCE_PER_CROSSING * _count_near_misses(stretch[rows]) > is_copy.sum()
    ):
        return no_pairs
    _, first, row_of = np.unique(_hash_rows(steps), return_index=True, return_inverse=True)
    return np.stack([rows[is_copy], rows[first[row_of[is_copy]]]])


def _count_near_misses(stretch: Floats) -> int:
    """How many rows match another in all but the middle frame.

    Tracks that tie by chance often part and meet again. Sisters never do.
    """
    others = np.delete(stretch, stretch.shape[1] // 2, axis=1)
    return len(np.unique(_hash_rows(stretch))) - len(np.unique(_hash_rows(others)))


def _surely_differ(values: Floats) -> bool:
    """A quick proof that no two rows are equal, from three columns. It serves most tables."""
    with np.errstate(invalid="ignore", over="ignore"):
        keys = np.sort(
            values[:, 0] + np.e * values[:, values.shape[1] // 2] + np.pi * values[:, -1]
        )
    return bool(np.all(keys[1:] > keys[:-1]))


def _hash_rows(values: Floats) -> NDArray[np.uint64]:
    """A number for each row. Two different rows get the same one with a chance near 1e-19."""
    hashes = np.zeros(len(values), dtype=np.uint64)
    for column in values.T:
        hashes ^= np.where(np.isnan(column), np.nan, column + 0.0).view(np.uint64)  # -0 equals 0.
        for _ in range(2):  # Spread every bit over all the others.
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def _log_near_matches(distinct: Floats, chosen: Booleans) -> Floats:
    """For the chosen rows, how many others would match in all columns but one, as a logarithm.

    The columns are taken as independent, and the one left out is that of the row's rarest value.
    """
    n_others = len(distinct) - 1
    shares = np.empty((distinct.shape[1], chosen.sum()))
    for column, share in zip(distinct.T, shares, strict=True):
        ordered, own = np.sort(column), column[chosen]
        n_equal = np.searchsorted(ordered, own, "right") - np.searchsorted(ordered, own, "left")
        share[:] = (n_equal - 1) / n_others
    log_shares = np.log(np.maximum(shares, 1e-30))
    return np.asarray(np.log(n_others) + log_shares.sum(axis=0) - log_shares.min(axis=0))


def _mixed_neighbours(distinct: Floats, conditions: Integers, chosen: Booleans) -> int:
    """How often a chosen row and the next along the finest column have different conditions."""
    n_values = [len(np.unique(column)) for column in distinct.T]
    finest = int(np.argmax(n_values))
    if n_values[finest] <= _MANY_VALUES:
        return 0
    rest = _hash_rows(np.delete(distinct, finest, axis=1))
    order = np.lexsort((distinct[:, finest], rest))
    rest, conditions, chosen = rest[order], conditions[order], chosen[order]
    is_mixed = (rest[1:] == rest[:-1]) & (conditions[1:] != conditions[:-1])
    return int(np.sum(is_mixed & (chosen[1:] | chosen[:-1])))
