"""The posterior of one amount given its count: a Gaussian prior times a Poisson likelihood.

The variable x is the amount after a Box-Cox transform, so the expected count is
``exp(offset) * (1 + power * x) ** (1 / power)``, or ``exp(offset + x)`` at power 0. For powers up
to 1 the posterior is log-concave. Newton's method finds its mode and the range that holds its mass,
and Gauss-Legendre quadrature integrates over that range.

Every inner loop runs across entries and has no branch, so that it compiles to vector instructions.
The columns of work lie in one flat array at constant offsets, which is how the compiler knows that
they do not overlap.
"""

import math

import numpy as np
from numpy.polynomial.legendre import leggauss

from skcompo._utils.jit import kernel
from skcompo._utils.typing import Floats
from skcompo._utils.vector_math import exp, log

_CHUNK = 128
_COLUMNS = range(0, 15 * (_CHUNK + 8), _CHUNK + 8)
_COUNT, _OFFSET, _ORIGIN, _SLOPE, _PRECISION, _MODE, _PEAK, _RATE = _COLUMNS[:8]
_WIDTH, _LOW, _HIGH, _SUM0, _SUM1, _SUM2, _WORK_SIZE = _COLUMNS[8:]

# The range ends where the integrand has fallen by this many nats, which loses 1e-4 of a variance.
_DEPTH = 11.0
_NODES, _WEIGHTS = (leggauss(16) + np.array([[1.0], [0.0]])) / 2  # On [0, 1].
_MOST_NEWTON_STEPS = 200


@kernel()
def poisson_moments(
    counts: Floats,
    offsets: Floats,
    origins: Floats,
    slopes: Floats,
    precisions: Floats,
    power: float,
) -> Floats:
    """Integrate ``exp(slope d - precision d² / 2) rate^count exp(-rate)``, with d = x - origin.

    The five arrays have one shape (n,). The search for the mode starts at the origin. The result
    has shape (3, n): the logarithm of the integral, and the mean and the variance of x.
    """
    results, work = np.empty((3, len(counts))), np.empty(_WORK_SIZE)
    # The amount is 0 at x = -1 / power. Stay just above it, where its logarithm is finite.
    lowest = (1e-12 - 1) / power if power > 0 else -np.inf
    for start in range(0, len(counts), _CHUNK):
        size = min(_CHUNK, len(counts) - start)
        for i in range(size):
            work[_COUNT + i], work[_OFFSET + i] = counts[start + i], offsets[start + i]
            work[_ORIGIN + i], work[_SLOPE + i] = origins[start + i], slopes[start + i]
            work[_PRECISION + i] = precisions[start + i]
        _find_modes(work, size, power, lowest)
        _find_ranges(work, size, power, lowest)
        _sum_over_nodes(work, size, power)
        for i in range(size):
            mass, width = work[_SUM0 + i], work[_WIDTH + i]
            mean = work[_SUM1 + i] / mass
            results[0, start + i] = work[_PEAK + i] + log(mass * width)
            results[1, start + i] = work[_LOW + i] + width * mean
            results[2, start + i] = width * width * (work[_SUM2 + i] / mass - mean * mean)
    return results


@kernel(forceinline=True)
def _evaluate(work: Floats, i: int, x: float, power: float) -> tuple[float, float, float]:
    """The logarithm of entry i's integrand at x, its derivative, and the Poisson rate."""
    count, distance = work[_COUNT + i], x - work[_ORIGIN + i]
    log_amount = log(1 + power * x) * (1 / power) if power > 0 else x
    log_rate = min(work[_OFFSET + i] + log_amount, 300.0)
    rate, pull = exp(log_rate), work[_PRECISION + i] * distance
    value = distance * (work[_SLOPE + i] - 0.5 * pull) + count * log_rate - rate
    return value, work[_SLOPE + i] - pull + (count - rate) / (1 + power * x), rate


@kernel(forceinline=True)
def _where_rate_is(work: Floats, i: int, rate: float, power: float) -> float:
    log_amount = log(rate) - work[_OFFSET + i]
    return (exp(power * log_amount) - 1) * (1 / power) if power > 0 else log_amount


@kernel()
def _find_modes(work: Floats, size: int, power: float, lowest: float) -> None:
    """Fill MODE, PEAK and RATE, and WIDTH with a first guess at half the range."""
    for i in range(size):
        # From far up the exponential, Newton's method would come down by only 1 in each step.
        highest = _where_rate_is(
            work, i, 1e3 * (work[_COUNT + i] + 1 + work[_PRECISION + i]), power
        )
        work[_MODE + i] = max(min(work[_ORIGIN + i], highest), 0.999 * lowest)
        work[_WIDTH + i] = 0.0
    for _ in range(_MOST_NEWTON_STEPS):
        n_moving = 0
        for i in range(size):
            x, count = work[_MODE + i], work[_COUNT + i]
            value, slope, rate = _evaluate(work, i, x, power)
            base = 1 + power * x
            curvature = work[_PRECISION + i] + (power * count + (1 - power) * rate) / (base * base)
            # A full step could overshoot far up the exponential, or across the boundary at 0.
            ceiling = _where_rate_is(work, i, max(3 * rate, count + 1), power)
            moved = max(min(x + slope / curvature, ceiling), x + 0.9 * (lowest - x))
            # The slope sets the width where the mode is on the boundary.
            width = 2 * _DEPTH / math.sqrt(2 * _DEPTH * curvature + slope * slope)
            is_moving = max(slope / curvature, x - moved) > 0.02 * width
            n_moving += is_moving
            # An entry that has arrived stays put, so that its neighbours cannot affect it.
            work[_MODE + i] = moved if is_moving else x
            work[_WIDTH + i], work[_PEAK + i], work[_RATE + i] = width, value, rate
        if n_moving == 0:
            break


@kernel()
def _find_ranges(work: Floats, size: int, power: float, lowest: float) -> None:
    """Fill LOW and HIGH. By concavity, a Newton step never leaves either end too near the mode."""
    for i in range(size):
        mode, rate, width = work[_MODE + i], work[_RATE + i], work[_WIDTH + i]
        cliff = _where_rate_is(work, i, rate + math.sqrt(2 * _DEPTH * rate) + _DEPTH, power)
        work[_LOW + i] = max(mode - width, mode + 0.9 * (lowest - mode))
        work[_HIGH + i] = min(mode + width, cliff)
    for _ in range(2):
        for i in range(size):
            value, slope, _ = _evaluate(work, i, work[_LOW + i], power)
            step = (value - work[_PEAK + i] + _DEPTH) / max(slope, 1e-100)
            work[_LOW + i] = max(work[_LOW + i] - step, lowest)
        for i in range(size):
            value, slope, _ = _evaluate(work, i, work[_HIGH + i], power)
            slope = min(slope, -1 / work[_WIDTH + i])  # The mode was found only roughly.
            work[_HIGH + i] -= (value - work[_PEAK + i] + _DEPTH) / slope


@kernel()
def _sum_over_nodes(work: Floats, size: int, power: float) -> None:
    """Fill WIDTH with the whole range, and the SUMs with the moments of the position within it."""
    for i in range(size):
        work[_SUM0 + i] = work[_SUM1 + i] = work[_SUM2 + i] = 0.0
        work[_WIDTH + i] = work[_HIGH + i] - work[_LOW + i]
    for node in range(len(_NODES)):
        t, weight = _NODES[node], _WEIGHTS[node]
        for i in range(size):
            value = _evaluate(work, i, work[_LOW + i] + t * work[_WIDTH + i], power)[0]
            mass = weight * exp(value - work[_PEAK + i])
            work[_SUM0 + i] += mass
            work[_SUM1 + i] += mass * t
            work[_SUM2 + i] += mass * t * t
