"""Multiplicative replacement of the zeros in closed rows."""

import warnings
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from skcompo._utils.columns import find_each
from skcompo._utils.typing import Booleans, Floats, Integers

Setting: TypeAlias = str | float | Mapping[Any, float] | ArrayLike
Replacement: TypeAlias = float | Floats

# The customary fraction of a detection limit; the smallest share seen stands in for that limit.
_FRACTION_OF_LIMIT = 0.65
# Equal amounts stay this close as shares, even after a round trip through float32.
SAME = 1 + 1e-6


def learn_replacement(
    shares: Floats, setting: Setting, labels: list[Hashable] | None = None
) -> Replacement:
    """The share that a zero is given: one for the table, or one for each part."""
    if isinstance(setting, str) and setting == "auto":
        smallest = shares.min()
        if smallest > 0:
            return float(_FRACTION_OF_LIMIT * smallest)
        limits = smallest_shares(shares)
        _warn_if_limits_differ(shares, limits, labels)
        return float(_FRACTION_OF_LIMIT * limits.min())
    if isinstance(setting, str) and setting == "per_part":
        setting = {}
    if hasattr(setting, "items"):
        replacement = _FRACTION_OF_LIMIT * smallest_shares(shares)
        # Keys are labels if there are any, and numeric labels come out of a transformer as text.
        given_shares = {
            key if labels is None else str(key): share for key, share in setting.items()
        }
        positions = find_each(given_shares, labels, len(replacement), "The zero replacement")
        replacement[positions] = [_read_share(share) for share in given_shares.values()]
        _refuse_above_largest(shares, replacement, positions, labels)
        return replacement
    given = np.asarray(setting, dtype=object)
    if given.ndim == 0:
        share = _read_share(given.item())
        with_zeros = np.flatnonzero(shares.min(axis=0) == 0)
        _refuse_above_largest(shares, np.full(shares.shape[1], share), with_zeros, labels)
        return share
    if given.shape != shares.shape[1:]:
        raise ValueError(
            f"The zero replacement has shape {given.shape}, but X has {shares.shape[1]} parts. "
            "Pass one share for each, or a mapping from column labels to shares."
        )
    replacement = np.array([_read_share(share) for share in given])
    _refuse_above_largest(shares, replacement, np.flatnonzero(shares.min(axis=0) == 0), labels)
    return replacement


def replace_zeros(shares: Floats, replacement: Replacement) -> Floats:
    """Give each zero the share ``replacement``, and shrink the row's other parts to make room.

    Ratios between observed parts are kept. A row's zeros together get at most half of it, so
    that it stays positive however many there are. Without zeros, the result is ``shares`` itself.
    """
    if shares.min() > 0:
        return shares
    replaced = (shares == 0) * replacement
    given = np.einsum("ij->i", replaced)[:, None]
    if given.max() > 0.5:
        replaced *= 0.5 / np.maximum(given, 0.5)
    replaced += shares * (1 - np.minimum(given, 0.5))
    # The floor matters only where shrinking would round a subnormal share down to zero.
    return np.maximum(replaced, np.finfo(np.float64).smallest_subnormal, out=replaced)


def smallest_shares(shares: Floats) -> Floats:
    """Each part's smallest positive share; for a part that has none, the table's."""
    smallest = np.where(shares > 0, shares, np.inf).min(axis=0)
    return np.where(smallest < np.inf, smallest, smallest.min())


def _row_minima(shares: Floats) -> tuple[Floats, Booleans]:
    """Each row's smallest positive share, and which entries have it."""
    positive = np.where(shares > 0, shares, np.inf)
    smallest = positive.min(axis=1)
    return smallest, positive <= SAME * smallest[:, None]


def _are_counts(at_minimum: Booleans) -> bool:
    """Whether rows that have zeros are counts, where several parts are often seen just once."""
    return bool(np.mean(at_minimum.sum(axis=1) > 1) > 0.25)


def _refuse_above_largest(
    shares: Floats, replacement: Floats, parts: Integers, labels: list[Hashable] | None
) -> None:
    """A zero that is given more than its part ever shows was meant in another unit."""
    largest = shares[:, parts].max(axis=0)
    if (too_high := (replacement[parts] > largest) & (largest > 0)).any():
        part = int(parts[too_high.argmax()])
        raise ValueError(
            f"The replacement for part {labels[part] if labels else part!r} is the share "
            f"{replacement[part]:g}, above the part's largest, {largest[too_high.argmax()]:.3g}. "
            "Give it as a share of the row: 0.002 for 0.2%. For limits in the table's own unit, "
            "use a density's detection_limit, or DensityImputer."
        )


def _read_share(share: object) -> float:
    if not isinstance(share, Real) or not 0 < float(share) < 1:
        raise ValueError(
            "The zero replacement must be 'auto', 'per_part', or shares strictly between 0 and 1, "
            f"not {share!r}. It applies after rows are closed to 1, so it is neither a pseudocount "
            "nor an amount in the table's unit."
        )
    return float(share)


def _warn_if_limits_differ(shares: Floats, limits: Floats, labels: list[Hashable] | None) -> None:
    """Warn if a well-observed part has zeros, yet never comes near the table's smallest share."""
    high = np.flatnonzero(limits > 100 * limits.min())
    zeros = shares[:, high] == 0
    zeros &= len(shares) - zeros.sum(axis=0) >= 10
    if not zeros.any():
        return
    with_zeros = shares.min(axis=1) == 0
    smallest, at_minimum = _row_minima(shares[with_zeros])
    # In a shallow sample a common part can be missed, but so is everything smaller.
    resolution = np.max(zeros[with_zeros] * smallest[:, None], axis=0)
    far = high[(resolution > 0) & (limits[high] > 30 * resolution)]
    if far.size and not _are_counts(at_minimum):
        part = int(far[limits[far].argmax()])
        warnings.warn(
            f"Zeros are replaced by the share {_FRACTION_OF_LIMIT * limits.min():.2g}, but part "
            f"{labels[part] if labels else part!r}, which has zeros, is otherwise never below "
            f"{limits[part]:.2g}. Those zeros will dominate its log-ratios. If they mean 'below "
            "the detection limit', set the zero replacement to 'per_part'.",
            UserWarning,
            stacklevel=5,
        )
