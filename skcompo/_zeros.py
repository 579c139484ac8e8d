"""Multiplicative replacement of the zeros in closed rows."""

from numbers import Real

import numpy as np

from skcompo._typing import Floats

# The customary fraction of a detection limit; the smallest share seen stands in for that limit.
_FRACTION_OF_LIMIT = 0.65


def learn_replacement(shares: Floats, setting: str | float) -> float:
    """The share that a zero is given: ``setting``, or for "auto" 0.65 of the smallest one seen."""
    if isinstance(setting, str) and setting == "auto":
        smallest = shares.min()
        if smallest == 0:
            smallest = np.where(shares > 0, shares, 1.0).min()
        return float(_FRACTION_OF_LIMIT * smallest)
    if not isinstance(setting, Real) or not 0 < float(setting) < 1:
        raise ValueError(
            "The zero replacement must be 'auto' or a share strictly between 0 and 1, "
            f"not {setting!r}. It applies after rows are closed to 1, so it is not a pseudocount."
        )
    return float(setting)


def replace_zeros(shares: Floats, replacement: float) -> Floats:
    """Give each zero the share ``replacement``, and shrink the row's other parts to make room.

    Ratios between observed parts are kept. A row's zeros together get at most half of it, so
    that it stays positive however many there are. Without zeros, the result is ``shares`` itself.
    """
    if shares.min() > 0:
        return shares
    is_zero = shares == 0
    n_zeros = np.count_nonzero(is_zero, axis=1, keepdims=True)
    given = np.minimum(replacement, 0.5 / np.maximum(n_zeros, 1))
    replaced = is_zero * given
    # The floor matters only where shrinking would round a subnormal share down to zero.
    replaced += shares * (1 - n_zeros * given)
    return np.maximum(replaced, np.finfo(np.float64).smallest_subnormal, out=replaced)
