"""Exact draws of ``exp(a x + b x²)`` on an interval, and the Gibbs moves built on them."""

import math

import numpy as np

from skcompo._utils.jit import REORDERED, kernel
from skcompo._utils.typing import Floats, Integers

# Chains that take each move together, so that its rows of the matrices are read once.
_BLOCK = 16
_SIGN_BIT = np.uint64(2**63)


@kernel()
def draw(a: float, b: float, low: float, high: float, rng: np.random.Generator) -> float:
    """One draw from the density proportional to ``exp(a x + b x²)`` on ``[low, high]``.

    It is by rejection, and at least four proposals in ten are accepted. The envelope is the normal
    density itself if the interval holds its mode and much of its mass. Otherwise it is exponential:
    in one piece, or in two if the exponent is convex with its minimum inside the interval.
    """
    width = high - low
    if not width > 0:
        return low
    # Work inwards from the higher end: slope is the exponent's derivative in that direction.
    flip = a + b * (low + high) > 0
    slope = -(a + 2 * b * high) if flip else a + 2 * b * low
    if b < 0 and slope > 0 and -2 * b * width * width > 6:
        sigma, vertex = 1 / math.sqrt(-2 * b), -a / (2 * b)
        while True:
            x = vertex + sigma * rng.standard_normal()
            if low <= x <= high:
                return x
    tangent_point, length, first_share = 0.0, width, 1.0
    if b < 0:
        # A concave exponent lies below its tangents.
        tangent_point = width / 2
        if slope <= 0:
            tangent_point = min(tangent_point, 2 / (math.sqrt(slope * slope - 8 * b) - slope))
    elif slope + 2 * b * width > 0 and b > 0:
        # A convex one lies below its chords: one on each side of the dip.
        length = min(max(-slope / (2 * b), 0.0), width)
        rest, rise = width - length, width * (slope + b * width)
        first = _exponential_mass(-b * length, length)
        first_share = first / (first + math.exp(rise) * _exponential_mass(-b * rest, rest))
    while True:
        other_end = first_share < 1 and rng.random() >= first_share
        span = width - length if other_end else length
        rate = -b * span if other_end else slope + b * (2 * tangent_point if b < 0 else span)
        if rate * span < -1:
            t = -rng.standard_exponential() / rate
            if t > span:
                t %= span  # Modulo the span, an exponential is a truncated exponential.
        elif abs(rate * span) > 1e-14:
            t = min(math.log1p(rng.random() * math.expm1(rate * span)) / rate, span)
        else:
            t = rng.random() * span
        # The log of the envelope less that of the density.
        shortfall = -b * (t - tangent_point) ** 2 if b < 0 else b * t * (span - t)
        if rng.standard_exponential() >= shortfall:
            return high - t if flip != other_end else low + t


@kernel()
def _exponential_mass(rate: float, length: float) -> float:
    return math.expm1(rate * length) / rate if rate * length < -1e-14 else length


@kernel(REORDERED)
def trade_pairs(
    states: Floats,
    pairs: Integers,
    centre: Floats,
    slope: Floats,
    stiffness: Floats,
    rng: np.random.Generator,
) -> None:
    """Gibbs moves: in every chain, redraw how each pair of parts divides its joint share.

    ``states`` (n_chains, n_parts) is updated in place, for each row of ``pairs`` (n_moves, 2) in
    turn. ``centre``, ``slope`` and ``stiffness`` define the exponent.
    """
    for first in range(0, len(states), _BLOCK):
        for move in range(len(pairs)):
            i, j = pairs[move, 0], pairs[move, 1]
            curve = stiffness[i, j] - (stiffness[i, i] + stiffness[j, j]) / 2
            for chain in range(first, min(first + _BLOCK, len(states))):
                pull = 0.0
                for k in range(len(centre)):
                    pull += (stiffness[i, k] - stiffness[j, k]) * (states[chain, k] - centre[k])
                low, high = -states[chain, i], states[chain, j]
                step = draw(slope[i] - slope[j] - pull, curve, low, high, rng)
                states[chain, i] = max(step - low, 0.0)
                states[chain, j] = max(high - step, 0.0)


@kernel(REORDERED)
def follow_lines(
    states: Floats,
    directions: Floats,
    pulls: Floats,
    centre: Floats,
    slope: Floats,
    rng: np.random.Generator,
) -> None:
    """Gibbs moves: in every chain, redraw the position along each direction.

    ``states`` (n_chains, n_parts) is updated in place. Each row of ``directions`` (n_moves,
    n_parts) sums to 0, and ``pulls`` is ``directions @ stiffness``.
    """
    size = len(centre)
    reciprocal = np.empty(size)
    for first in range(0, len(states), _BLOCK):
        for move in range(len(directions)):
            rise = curve = 0.0
            for k in range(size):
                rise += slope[k] * directions[move, k]
                curve -= 0.5 * pulls[move, k] * directions[move, k]
            # Keep this loop separate from the sums above. Whether a loop that stores is vectorised
            # depends on its arrays' addresses, so the order of summation would vary between runs.
            for k in range(size):
                direction = directions[move, k]
                reciprocal[k] = 1 / direction if abs(direction) > 1e-200 else 1e200
            for chain in range(first, min(first + _BLOCK, len(states))):
                # Compared as unsigned integers, floats sort with the negative ones last, and a
                # minimum vectorises. This finds the nearest boundary on each side.
                pull, back, forth = 0.0, _SIGN_BIT, _SIGN_BIT
                for k in range(size):
                    share = states[chain, k]
                    pull += pulls[move, k] * (share - centre[k])
                    room = np.float64(share * reciprocal[k]).view(np.uint64)
                    back, forth = min(back, room), min(forth, room ^ _SIGN_BIT)
                low, high = -np.uint64(back).view(np.float64), np.uint64(forth).view(np.float64)
                step = draw(rise - pull, curve, low, high, rng)
                for k in range(size):
                    moved = states[chain, k] + step * directions[move, k]
                    states[chain, k] = moved if moved > 0 else 0.0
