"""The posterior of one amount given its count: a Gaussian prior times a Poisson likelihood.

The variable x is the amount after a Box-Cox transform, so the expected count is
``exp(offset) * (1 + power * x) ** (1 / power)``, or ``exp(offset + x)`` at power 0. For powers up
to 1 the posterior is log-concave. Newton's method finds its mode and the range that holds its mass,
and Gauss-Legendre quadrature integrates over that range.

Every inner loop runs across entries and has no branch, so that it compiles to vector instructions.
It has one ``exp`` or ``log`` at most, because the processor overlaps only short passes of a loop.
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
_COLUMNS = range(0, 16 * (_CHUNK + 8), _CHUNK + 8)
_COUNT, _OFFSET, _ORIGIN, _SLOPE, _PRECISION, _X, _VALUE, _RATE = _COLUMNS[:8]
_PEAK, _WIDTH, _LOW, _HIGH, _SUM0, _SUM1, _SUM2, _WORK_SIZE = _COLUMNS[8:]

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


@kernel()
def _evaluate(work: Floats, size: int, power: float) -> None:
    """At X, fill VALUE with the logarithm of the integrand, and RATE with the Poisson rate."""
    for i in range(size):
        log_amount = log(1 + power * work[_X + i]) * (1 / power) if power > 0 else work[_X + i]
        work[_VALUE + i] = min(work[_OFFSET + i] + log_amount, 300.0)
    for i in range(size):
        work[_RATE + i] = exp(work[_VALUE + i])
    for i in range(size):
        distance = work[_X + i] - work[_ORIGIN + i]
        of_prior = distance * (work[_SLOPE + i] - 0.5 * work[_PRECISION + i] * distance)
        work[_VALUE + i] = of_prior + work[_COUNT + i] * work[_VALUE + i] - work[_RATE + i]


@kernel(forceinline=True)
def _derivative(work: Floats, i: int, power: float) -> float:
    """Of entry i's VALUE, after ``_evaluate``."""
    of_prior = work[_SLOPE + i] - work[_PRECISION + i] * (work[_X + i] - work[_ORIGIN + i])
    return of_prior + (work[_COUNT + i] - work[_RATE + i]) / (1 + power * work[_X + i])


@kernel()
def _invert_rates(work: Floats, size: int, power: float) -> None:
    """Fill X with the point at which the Poisson rate is RATE."""
    for i in range(size):
        work[_X + i] = log(work[_RATE + i]) - work[_OFFSET + i]
    if power > 0:
        for i in range(size):
            work[_X + i] = (exp(power * work[_X + i]) - 1) * (1 / power)


@kernel()
def _find_modes(work: Floats, size: int, power: float, lowest: float) -> None:
    """Fill X with the mode and evaluate it. WIDTH gets a first guess at half the range."""
    for i in range(size):
        work[_RATE + i] = work[_COUNT + i] + 1
    _invert_rates(work, size, power)
    for i in range(size):
        work[_HIGH + i] = work[_X + i]
        # From far up the exponential, Newton's method would come down by only 1 in each step.
        work[_RATE + i] = 1e3 * (work[_COUNT + i] + 1 + work[_PRECISION + i])
    _invert_rates(work, size, power)
    for i in range(size):
        work[_X + i] = max(min(work[_ORIGIN + i], work[_X + i]), 0.999 * lowest)
    to_triple_rate = math.expm1(power * math.log(3)) / power if power > 0 else math.log(3)
    for _ in range(_MOST_NEWTON_STEPS):
        _evaluate(work, size, power)
        n_moving = 0
        for i in range(size):
            x, slope = work[_X + i], _derivative(work, i, power)
            base = 1 + power * x
            of_count = power * work[_COUNT + i] + (1 - power) * work[_RATE + i]
            curvature = work[_PRECISION + i] + of_count / (base * base)
            # A full step could overshoot far up the exponential, or across the boundary at 0.
            ceiling = max(x + base * to_triple_rate, work[_HIGH + i])
            moved = max(min(x + slope / curvature, ceiling), x + 0.9 * (lowest - x))
            # The slope sets the width where the mode is on the boundary.
            width = 2 * _DEPTH / math.sqrt(2 * _DEPTH * curvature + slope * slope)
            is_moving = max(slope / curvature, x - moved) > 0.02 * width
            n_moving += is_moving
            # An entry that has arrived stays put, so that its neighbours cannot affect it.
            work[_X + i], work[_WIDTH + i] = moved if is_moving else x, width
        if n_moving == 0:
            break


@kernel()
def _find_ranges(work: Floats, size: int, power: float, lowest: float) -> None:
    """Fill PEAK, LOW and HIGH. By concavity, no Newton step leaves an end too near the mode."""
    for i in range(size):
        mode, width = work[_X + i], work[_WIDTH + i]
        work[_PEAK + i] = work[_VALUE + i]
        work[_LOW + i] = max(mode - width, mode + 0.9 * (lowest - mode))
        work[_HIGH + i] = mode + width
        # Where the rate is this high, the likelihood alone has fallen far enough.
        work[_RATE + i] += math.sqrt(2 * _DEPTH * work[_RATE + i]) + _DEPTH
    _invert_rates(work, size, power)
    for i in range(size):
        work[_X + i] = min(work[_HIGH + i], work[_X + i])
    for _ in range(2):
        _evaluate(work, size, power)
        for i in range(size):
            slope = min(_derivative(work, i, power), -1 / work[_WIDTH + i])  # The mode is rough.
            work[_X + i] -= (work[_VALUE + i] - work[_PEAK + i] + _DEPTH) / slope
    for i in range(size):
        work[_HIGH + i], work[_X + i] = work[_X + i], work[_LOW + i]
    for _ in range(2):
        _evaluate(work, size, power)
        for i in range(size):
            slope = max(_derivative(work, i, power), 1e-100)
            step = (work[_VALUE + i] - work[_PEAK + i] + _DEPTH) / slope
            work[_LOW + i] = work[_X + i] = max(work[_X + i] - step, lowest)


@kernel()
def _sum_over_nodes(work: Floats, size: int, power: float) -> None:
    """Fill WIDTH with the whole range, and the SUMs with the moments of the position within it."""
    for i in range(size):
        work[_SUM0 + i] = work[_SUM1 + i] = work[_SUM2 + i] = 0.0
        work[_WIDTH + i] = work[_HIGH + i] - work[_LOW + i]
    for node in range(len(_NODES)):
        t, weight = _NODES[node], _WEIGHTS[node]
        for i in range(size):
            work[_X + i] = work[_LOW + i] + t * work[_WIDTH + i]
        _evaluate(work, size, power)
        for i in range(size):
            mass = weight * exp(work[_VALUE + i] - work[_PEAK + i])
            work[_SUM0 + i] += mass
            work[_SUM1 + i] += mass * t
            work[_SUM2 + i] += mass * t * t
