"""The published search for the best input distribution, which is a Blahut-Arimoto iteration.

References
----------
Blahut (1972). Computation of channel capacity and rate-distortion functions. IEEE Transactions on
Information Theory 18, 460-473.
Varadhan and Roland (2008). Simple and globally convergent methods for accelerating the convergence
of any EM algorithm. Scandinavian Journal of Statistics 35, 335-353.
"""

import numpy as np

from skcompo._utils.typing import Floats
from skcompo.information._bound import ScoredCells
from skcompo.information._chunks import fast_precision

# Keeps the logarithm of a vanishing probability finite.
_TINY = 1e-18
# Log likelihood ratios are clipped here. Lower ones do not affect the result, and lead to subnormal
# numbers, which are slow in single precision.
_LOWEST_LOG_RATIO = -40.0
# Convergence takes this many successive rounds without a gain, so that one of them follows an
# extrapolation.
_ROUNDS_WITHOUT_GAIN = 3
# If an input's probability still grows by a factor of 1 + g per round, J is taken to be this number
# times g² nats short of its maximum.
_GAIN_PER_SQUARED_GROWTH = 25.0
# An extrapolation (a jump) changes a log probability by at most 1. After this many rounds that
# limit shrinks as 1 / n_iter², so that overshooting dies out.
_ROUNDS_OF_FULL_JUMPS = 60
# No jump lowers a probability that is already below this, since it could take long to recover.
_LEAST_PROBABILITY_TO_LOWER = 1e-5


def blahut_arimoto(
    cells: ScoredCells, tol: float, max_iter: int
) -> tuple[float, Floats, int, bool]:
    """Alternate between the best distribution for the posteriors, and Bayes' rule for that.

    It starts from the observed frequencies of the inputs.

    Parameters
    ----------
    cells : ScoredCells
    tol : float
        The search ends at a gain under this many nats. Every third round then starts from a point
        extrapolated from the rounds before, which reaches the same limit sooner. With 0, exactly
        ``max_iter`` plain rounds are run, as in SLEMI.
    max_iter : int

    Returns
    -------
    value : float
        J in nats.
    distribution : ndarray of shape (n_inputs,)
    n_iter : int
    converged : bool
    """
    scores = cells.scores - cells.scores.max(axis=0)
    own_means = cells.input_means(scores)
    order = np.argsort(cells.codes, kind="stable")
    ratios = scores.astype(fast_precision(scores.size)).take(order, axis=1)
    np.exp(ratios.clip(_LOWEST_LOG_RATIO, 0, out=ratios), out=ratios)
    weights = cells.own_weights[order]
    others = None if cells.other_weights is None else cells.other_weights.take(order, axis=1)
    counts = np.bincount(cells.codes)
    starts = np.cumsum(counts) - counts

    p, value, n_stalled = counts / counts.sum(), -np.inf, 0
    history = np.empty((3, len(p)))
    for n_iter in range(1, max_iter + 1):
        log_mixtures = np.log((p + _TINY).astype(ratios.dtype) @ ratios)
        means = np.add.reduceat(log_mixtures * weights, starts)
        if others is not None:
            means += others @ log_mixtures
        growth = np.exp(own_means - means)
        total = (p + _TINY) @ growth
        previous, value, p = value, np.log(total), (p + _TINY) * growth / total
        if tol == 0:
            continue
        remaining_gain = _GAIN_PER_SQUARED_GROWTH * max(growth.max() / total - 1, 0) ** 2
        n_stalled = n_stalled + 1 if abs(value - previous) < tol and remaining_gain < tol else 0
        if n_stalled == _ROUNDS_WITHOUT_GAIN:
            return value, p, n_iter, True
        history[(n_iter - 1) % 3] = np.log(p + _TINY)
        if n_iter % 3 == 0 and n_iter < max_iter:
            p = _extrapolate(history, p, min(1.0, (_ROUNDS_OF_FULL_JUMPS / n_iter) ** 2))
    return value, p, max_iter, False


def _extrapolate(history: Floats, p: Floats, max_change: float) -> Floats:
    """A SQUAREM step from three successive log distributions.

    ``history`` (3, n_inputs) holds them, oldest first, and ``p`` is the last as probabilities. No
    log probability changes by more than ``max_change`` before the result is normalised.
    """
    first, second = history[1] - history[0], history[2] - 2 * history[1] + history[0]
    length = max(np.sqrt(p @ first**2 / (p @ second**2 + 1e-300)), 1.0)
    jump = history[0] + 2 * length * first + length**2 * second - history[2]
    lowest = np.where(p > _LEAST_PROBABILITY_TO_LOWER, -max_change, 0.0)
    shifted = np.exp(history[2] + np.clip(jump, lowest, max_change))
    return np.asarray(shifted / shifted.sum())
