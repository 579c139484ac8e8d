"""Grouping the rows that can share one posterior covariance, which saves an N³ step for each."""

import numpy as np

from skcompo._density.observation.entries import MISSING, Entries
from skcompo._utils.typing import Booleans, Floats, Integers

# Within a group, the numbers of detected parts differ by this factor at most.
_DETECTED_RATIO = 2.5
# A group costs as much as this many rows for each part.
_COST_IN_ROWS = 1 / 8
# Gaps in two parts are related if their correlation is this many standard errors from 0,
_RELATED = 4.0
# and if they share this many rows more, or fewer, than by chance.
_FEWEST_ROWS = 1.9
# Each split makes up to four groups.
_MOST_SPLITS = 12


def similar_rows(entries: Entries, weights: Floats) -> list[Integers]:
    """Groups of rows with similar gaps and similar numbers of detected parts."""
    n_detected, n_parts = entries.detected().sum(axis=1), entries.kinds.shape[1]
    return [
        rows[group]
        for rows in _split_by_gaps(entries.kinds == MISSING, weights)
        for group in _split_by_detected(n_detected[rows], weights[rows], n_parts)
    ]


def _split_by_detected(n_detected: Integers, weights: Floats, n_parts: int) -> list[Integers]:
    """The rows at either extreme are pooled until there are enough to be worth a group."""
    logs = np.log(n_detected)
    tail = min(_COST_IN_ROWS * n_parts / weights.sum() * 1.001, 0.499)
    # Just off the round values, so that rounding cannot decide between two rows.
    low, median, high = np.quantile(
        logs, [tail, 0.499, 1 - tail], method="inverted_cdf", weights=weights
    )
    bins = np.rint((np.clip(logs, low, high) - median) / np.log(_DETECTED_RATIO))
    return [np.flatnonzero(bins == each) for each in np.unique(bins)]


def _split_by_gaps(gaps: Booleans, weights: Floats) -> list[Integers]:
    """Groups within which each part's gaps are unrelated to every other's.

    A shared covariance assumes that. Without it, parts that are measured in different rows would
    seem linked, and links between parts that are missing together would seem weak.
    """
    groups: list[Integers] = [np.arange(len(gaps))]
    related = [_most_related_gaps(gaps, weights)]
    for _ in range(_MOST_SPLITS):
        worst = int(np.argmax([excess for excess, _ in related]))
        if not related[worst][0]:
            break
        rows, (_, pair) = groups.pop(worst), related.pop(worst)
        patterns = gaps[rows][:, pair] @ [1, 2]
        for pattern in np.unique(patterns):
            groups.append(own := rows[patterns == pattern])
            related.append(_most_related_gaps(gaps[own], weights[own]))
    return groups


def _most_related_gaps(gaps: Booleans, weights: Floats) -> tuple[float, Integers]:
    """The excess in rows, and the pair of parts. The excess is 0 if no gaps are related."""
    parts = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0))
    if len(parts) < 2:
        return 0.0, parts
    shares, n_rows = weights / weights.sum(), weights.sum()
    centred = gaps[:, parts] - shares @ gaps[:, parts]
    covariance = centred.T * shares @ centred
    variances = np.diag(covariance)
    is_clear = n_rows * covariance**2 > _RELATED**2 * np.outer(variances, variances)
    excess = np.triu(n_rows * np.abs(covariance) * is_clear, 1)
    pair = np.unravel_index(excess.argmax(), excess.shape)
    return float(excess[pair] * (excess[pair] > _FEWEST_ROWS)), parts[np.array(pair)]
