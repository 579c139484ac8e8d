"""Means and covariances of a table, with the floors that keep rare parts from costing too much.

A part that is absent, rare or constant in the training rows would get a density so narrow that
one new count cost thousands of nats. Each floor is worth less than one observation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skcompo._simplex.exponent import deviations
from skcompo._simplex.linalg import cholesky
from skcompo._typing import Booleans, Floats

# No share is taken to be steadier than this, relative to its size; likewise for log-ratios.
_RELATIVE_SD_FLOOR = 1e-4
# The floors move no mean by more than about this many SDs.
_MOST_SHIFT = 0.06
# Keeps squares and their inverses within the range of a float.
_SMALLEST_MEAN = 1e-60


@dataclass(frozen=True)
class Scatter:
    """The weighted mean and covariance of rows that lie on a hyperplane of constant sum."""

    mean: Floats
    covariance: Floats

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    def correlation(self) -> Floats:
        return self.covariance / self.sd / self.sd[:, None]

    def is_singular(self, scale: Floats | float) -> bool:
        """Whether the rows leave a direction of the hyperplane without any spread."""
        if np.any(self.sd <= 1e-13 * scale):
            return True
        correlation = self.correlation()
        # The widest part follows from the others, so give it variance of its own.
        correlation[self.sd.argmax(), self.sd.argmax()] += 1
        return cholesky(correlation - 1e-11 * np.eye(len(correlation))) is None


def share_scatter(shares: Floats, weights: Floats | None) -> Scatter:
    mean = _mean(shares, weights)
    return Scatter(mean, _covariance(deviations(shares, mean), weights))


def log_ratio_scatter(log_shares: Floats, weights: Floats | None) -> Scatter:
    """Of the centred log-ratios."""
    log_ratios = log_shares - np.einsum("ij->i", log_shares)[:, None] / log_shares.shape[1]
    mean = _mean(log_ratios, weights)
    log_ratios -= mean
    return Scatter(mean, _covariance(log_ratios, weights))


def total_weight(rows: Floats | Booleans, weights: Floats | None) -> float:
    return len(rows) if weights is None else float(weights.sum())


def share_scale(mean: Floats) -> Floats:
    """How far each share could plausibly move: its distance from 0 or from 1."""
    return np.maximum(mean * (1 - mean), _SMALLEST_MEAN)


def smallest_sd(mean: Floats) -> Floats:
    return _RELATIVE_SD_FLOOR * share_scale(mean)


def floor_shares(scatter: Scatter, shares: Floats, weights: Floats | None) -> Scatter:
    """Allow for parts turning up where they were not seen, and for constant parts moving."""
    mean, extra = np.maximum(scatter.mean, _SMALLEST_MEAN), np.zeros_like(scatter.mean)
    seen = _detected(shares)
    if seen is not None:
        # What each part can give up to make room, without its own moments changing much.
        slack = np.minimum(scatter.sd + smallest_sd(mean), mean)
        if np.count_nonzero(scatter.mean) == 1:
            slack += _RELATIVE_SD_FLOOR * mean  # The only part present has no spread to go by.
        chance, size = _appearances(shares, seen, weights, mean)
        mean_excess = chance @ size / (_MOST_SHIFT * slack.sum())
        variance_excess = chance @ size**2 / (0.1 * np.sum(np.maximum(scatter.sd, slack) ** 2))
        size /= max(1.0, mean_excess, np.sqrt(variance_excess))
        gain, extra = chance * size, chance * size**2
        mean = mean / (1 + gain.sum() * slack / (slack.sum() * mean)) + gain
        mean /= mean.sum()
    extra += smallest_sd(mean) ** 2
    slack = np.minimum(np.sqrt(scatter.sd**2 + extra), mean)
    return Scatter(mean, _add_variances(scatter.covariance, extra, slack / slack.sum()))


def _appearances(
    shares: Floats, seen: Booleans, weights: Floats | None, mean: Floats
) -> tuple[Floats, Floats]:
    """How likely each part is to turn up where it was missing, and with what share."""
    chance, counts = _chance_of_appearing(seen, weights)
    totals = _sum(shares * seen, weights)
    typical = _typical(totals, counts, chance, fallback=mean[counts > 0].min())
    # A zero in a trace part must not move it by the size of the major ones. This multiple of its
    # own share, when detected, moves its mean by at most _MOST_SHIFT.
    own = np.divide(totals, counts, out=np.full_like(totals, np.inf), where=counts > 0)
    most = 2 * _MOST_SHIFT * np.sqrt(total_weight(shares, weights)) * (own - shares.min())
    return chance, np.minimum(typical, most)


def floor_log_ratios(
    scatter: Scatter, shares: Floats, log_shares: Floats, weights: Floats | None
) -> Scatter:
    """The same allowance for log-ratios. ``log_shares`` has its zeros replaced."""
    n_parts, covariance = len(scatter.mean), scatter.covariance
    extra = np.full(n_parts, _RELATIVE_SD_FLOOR**2)
    seen = _detected(shares)
    if seen is not None:
        chance, counts = _chance_of_appearing(seen, weights)
        jumps = _sum((log_shares - log_shares[~seen].max()) ** 2 * seen, weights)
        typical = _typical(jumps, counts, chance, fallback=jumps.sum() / counts.sum())
        # A part never seen may well turn up a thousand times below or above its replacement.
        extra += chance * np.where(counts > 0, typical, max(typical, np.log(1000) ** 2))
        rare = counts < min(3, total_weight(shares, weights) / 2)
        if rare.any() and not rare.all():
            covariance = _untie(scatter, log_shares, rare, weights)
    even = np.full(n_parts, 1 / n_parts)
    return Scatter(scatter.mean, _add_variances(covariance, extra, even))


def _untie(scatter: Scatter, log_shares: Floats, rare: Booleans, weights: Floats | None) -> Floats:
    """The covariance of the log-ratios, with the rare parts independent of all others.

    A column of replacements is constant, so its ratio to any part would mirror that part and show
    as a strong link. Instead it follows the row's level, as estimated from the common parts.
    """
    precisions = ~rare / (scatter.sd**2 + _RELATIVE_SD_FLOOR**2)
    level = log_shares @ precisions / precisions.sum()
    covariance = log_ratio_scatter(log_shares + np.outer(level, rare), weights).covariance
    # The rare parts share the error of that estimate, and each keeps the spread that it had.
    shared, spread = rare - rare.mean(), _mean((level - _mean(level, weights)) ** 2, weights)
    covariance += np.outer(shared, shared) / precisions.sum()
    return _add_variances(covariance, rare * spread, np.full(len(rare), 1 / len(rare)))


def _detected(shares: Floats) -> Booleans | None:
    """Which entries are above the detection limit; None if all are.

    Zeros that were replaced upstream show as one smallest value shared by several parts.
    """
    smallest = shares.min()
    seen = shares > smallest * (1 + 1e-9)
    if smallest == 0:
        return seen
    parts_at_limit = np.unique(np.flatnonzero(~seen) % shares.shape[1])
    return seen if len(parts_at_limit) > 1 and seen.any() else None


def _chance_of_appearing(seen: Booleans, weights: Floats | None) -> tuple[Floats, Floats]:
    n_rows = total_weight(seen, weights)
    counts, zeros = _sum(seen, weights), _sum(~seen, weights)
    return zeros / n_rows / max(n_rows, 2) / (1 + counts), counts


def _typical(totals: Floats, counts: Floats, chance: Floats, fallback: float) -> float:
    """The average over the detected entries of the parts that are sometimes missing."""
    n_entries = counts[chance > 0].sum()
    return totals[chance > 0].sum() / n_entries if n_entries > 0 else fallback


def _add_variances(covariance: Floats, extra: Floats, give: Floats) -> Floats:
    """Add independent noise to each part, which the parts offset in the proportions ``give``."""
    cross = np.outer(extra - extra.sum() / 2 * give, give)
    return covariance + np.diag(extra) - (cross + cross.T)


def _sum(rows: Floats | Booleans, weights: Floats | None) -> Floats:
    return (np.ones(len(rows)) if weights is None else weights) @ rows


def _mean(rows: Floats, weights: Floats | None) -> Floats:
    return _sum(rows, weights) / total_weight(rows, weights)


def _covariance(centred: Floats, weights: Floats | None) -> Floats:
    if weights is not None:
        centred *= np.sqrt(weights)[:, None]
    # The second term removes the rounding error of the mean, which a constant part would show.
    drift = _sum(centred, None if weights is None else np.sqrt(weights))
    n_rows = total_weight(centred, weights)
    return (centred.T @ centred - np.outer(drift, drift / n_rows)) / n_rows
