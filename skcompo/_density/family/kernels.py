"""Integrals and moments of ``exp(a x + b x²)`` on an interval, for ``b`` of any sign.

Every loop runs across integrals and has no branch or library call, so that it compiles to
vector instructions. The loops are short, because the processor overlaps only short passes. The
columns live in one flat scratch array at constant offsets, which is how the compiler knows that
they do not overlap.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly, chebinterpolate
from numpy.polynomial.legendre import leggauss
from numpy.typing import ArrayLike
from scipy.special import erfcx

from skcompo._utils.jit import REORDERED, kernel
from skcompo._utils.typing import Floats, Integers
from skcompo._utils.vector_math import exp, log, polynomial

CHUNK = 256
# Scratch columns, padded so that they fall into different cache sets.
_OFFSETS = range(0, 29 * (CHUNK + 8), CHUNK + 8)
A, B, LOW, HIGH, PEAK, MASS, MEAN, VARIANCE, THIRD, FOURTH, HARD = _OFFSETS[:11]
_SLOPE, _CURVE, _LENGTH, _WIDTH, _RISE, _LINEAR, _SQUARE, _START, _STEP = _OFFSETS[11:20]
_SUM0, _SUM1, _SUM2, _SUM3, _SUM4, _INTEGRAND, _VALUE, _WEIGHT, SCRATCH = _OFFSETS[20:]
# The closed form is done before quadrature starts, so the two share their columns.
_NEAR, _FAR, _SIGNED_SD, _AT_NEAR, _AT_FAR, _NEAR_TAIL, _FAR_TAIL = _OFFSETS[11:18]

# The closed form suffers from cancellation if the interval is narrower than this, or further than
# this from the normal's mean (both in SDs). Such integrals, and those with b >= 0, are flagged as
# HARD and done by quadrature.
_NARROWEST, _FURTHEST = 0.5, 8.0
# Quadrature stops where the integrand has fallen by this many nats.
_DEPTH = 34.0
# A convex exponent is integrated in two pieces, split at its minimum, if b * width² exceeds this.
_MILD_CURVE = 12.0
_NODES, _WEIGHTS = (leggauss(24) + np.array([[1.0], [0.0]])) / 2

_ROOT_2PI = math.sqrt(2 * math.pi)
_MILLS_KNEE = 5.0


def _scaled_mills_ratio(u: Any) -> Any:
    """(t + knee) Q(t) / φ(t) with t >= 0 mapped onto [-1, 1], where it is nearly polynomial."""
    t = _MILLS_KNEE * (1 + u) / (1 - u)
    return (t + _MILLS_KNEE) * erfcx(t / math.sqrt(2)) * _ROOT_2PI / 2


_MILLS_SERIES = cheb2poly(chebinterpolate(_scaled_mills_ratio, 21)).astype(np.float64)


class IntervalMoments(NamedTuple):
    """The log integral, and the mean and central moments of the normalised density."""

    log_integral: Floats
    mean: Floats
    variance: Floats
    third: Floats
    fourth: Floats


def interval_moments(
    a: ArrayLike, b: ArrayLike, low: ArrayLike, high: ArrayLike
) -> IntervalMoments:
    """Integrate ``exp(a x + b x²)`` over ``[low, high]``. The arguments broadcast."""
    shape = np.broadcast(a, b, low, high).shape
    arguments = np.empty((4, *shape))
    arguments[0], arguments[1], arguments[2], arguments[3] = a, b, low, high
    return IntervalMoments(*integrate_all(arguments.reshape(4, -1)).reshape(5, *shape))


@kernel()
def integrate_all(arguments: Floats) -> Floats:
    """Rows a, b, low and high in; the five rows of ``IntervalMoments`` out."""
    total = arguments.shape[1]
    results = np.empty((5, total))
    scratch, hard = np.empty(SCRATCH), np.empty(CHUNK, np.uint64)
    for start in range(0, total, CHUNK):
        count = min(CHUNK, total - start)
        for row, column in enumerate((A, B, LOW, HIGH)):
            _copy(arguments[row, start:], scratch[column:], count)
        integrate_chunk(scratch, hard, count)
        for row, column in enumerate((PEAK, MEAN, VARIANCE, THIRD, FOURTH)):
            _copy(scratch[column:], results[row, start:], count)
    return results


@kernel()
def _copy(source: Floats, target: Floats, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@kernel(inline="always")
def _mills_ratio(t: float) -> float:
    """The Mills ratio Q(t) / φ(t) of the standard normal, for t >= 0."""
    inverse = 1 / (t + _MILLS_KNEE)
    return inverse * polynomial(_MILLS_SERIES, 11, (t - _MILLS_KNEE) * inverse)


@kernel()
def integrate_chunk(w: Floats, hard: Integers, count: int) -> None:
    """From columns A, B, LOW and HIGH, fill PEAK (the log integral), MEAN, ..., FOURTH.

    ``w`` is the scratch array, whose columns hold ``count <= CHUNK`` integrals. ``hard`` is work
    space for the positions of those that need quadrature.
    """
    n_hard = _closed_form(w, count)
    if n_hard:
        listed = 0
        for i in range(count):
            hard[listed] = i
            listed += w[HARD + i] != 0
        _quadrature(w, hard, n_hard)
    for i in range(count):
        w[PEAK + i] += log(w[MASS + i])


@kernel()
def _closed_form(w: Floats, count: int) -> int:
    """The mass and moments of a truncated normal, measured from the end with higher density.

    Returns the number of integrals for which this is not accurate, and flags them in HARD.
    """
    n_hard = _standardise(w, count)
    _at_ends(w, count)
    for i in range(count):
        near, far, step = w[_NEAR + i], w[_FAR + i], w[_SIGNED_SD + i]
        mass = (_ROOT_2PI - w[_NEAR_TAIL + i] if near < 0 else w[_NEAR_TAIL + i]) - w[_FAR_TAIL + i]
        inverse = 1 / mass
        at_near, at_far = w[_AT_NEAR + i] * inverse, w[_AT_FAR + i] * inverse
        mean = at_near - at_far
        w[MASS + i] = mass * abs(step)
        w[MEAN + i] += step * (mean - max(near, 0.0))
        # Integration by parts gives each central moment from the two before it.
        near, far = near - mean, far - mean
        second = 1 + near * at_near - far * at_far
        third = near * near * at_near - far * far * at_far - mean * second
        fourth = near * near * near * at_near - far * far * far * at_far - mean * third + 3 * second
        w[VARIANCE + i] = second * step * step
        w[THIRD + i] = third * step * step * step
        w[FOURTH + i] = fourth * (step * step) * (step * step)
    return n_hard


@kernel(inline="always")
def _standardise(w: Floats, count: int) -> int:
    """Put both ends in standard units, oriented so that NEAR is the end with higher density.

    NEAR is negative if the interval holds the normal's mean. MEAN gets the mode, and PEAK the
    exponent there. Returns the number of HARD integrals.
    """
    n_hard = 0
    for i in range(count):
        a, b, low, high = w[A + i], w[B + i], w[LOW + i], w[HIGH + i]
        root = math.sqrt(-2 * b if b < -1e-100 else 1e-100)
        sigma = 1 / root
        from_low, from_high = -(a + 2 * b * low) * sigma, (a + 2 * b * high) * sigma
        flip = from_high > from_low
        near, far = (from_high, -from_low) if flip else (from_low, -from_high)
        is_hard = (b >= -1e-100) | ((high - low) * root < _NARROWEST) | (near > _FURTHEST)
        n_hard += is_hard
        w[HARD + i] = 1.0 if is_hard else 0.0
        # Beyond 24 standard deviations an end makes no difference.
        w[_NEAR + i] = -24.0 if is_hard | (near < -24.0) else near
        w[_FAR + i] = 26.0 if is_hard | (far > 26.0) else far
        mode = a * sigma * sigma if is_hard | (near < 0) else (high if flip else low)
        w[PEAK + i], w[MEAN + i] = mode * (a + b * mode), mode
        w[_SIGNED_SD + i] = -sigma if flip else sigma
    return n_hard


@kernel(inline="always")
def _at_ends(w: Floats, count: int) -> None:
    """The integrand at each end, relative to the mode, and the mass of the tail beyond it."""
    for i in range(count):
        w[_AT_NEAR + i] = exp(-0.5 * min(w[_NEAR + i], 0.0) ** 2)
    for i in range(count):
        top = max(w[_NEAR + i], 0.0)
        w[_AT_FAR + i] = exp(0.5 * (top - w[_FAR + i]) * (top + w[_FAR + i]))
    for i in range(count):
        w[_NEAR_TAIL + i] = w[_AT_NEAR + i] * _mills_ratio(abs(w[_NEAR + i]))
    for i in range(count):
        w[_FAR_TAIL + i] = w[_AT_FAR + i] * _mills_ratio(w[_FAR + i])


@kernel()
def _quadrature(w: Floats, hard: Integers, count: int) -> None:
    """Gauss-Legendre from the higher end and, past a convex dip, from the other end as well."""
    n_dips = 0
    for j in range(count):
        i = np.int64(hard[j] & np.uint64(CHUNK - 1))
        a, b, low, high = w[A + i], w[B + i], w[LOW + i], w[HIGH + i]
        flip = a + b * low + b * high > 0
        mode, other = (high, low) if flip else (low, high)
        width = other - mode
        w[PEAK + i], w[MEAN + i] = mode * (a + b * mode), mode
        # From here on x runs from 0, at the higher end, to 1.
        w[_SLOPE + j], w[_CURVE + j], w[_WIDTH + j] = (
            (a + 2 * b * mode) * width,
            b * width**2,
            width,
        )
        w[_RISE + j] = (a + b * mode + b * other) * width
    for j in range(count):
        slope, curve = w[_SLOPE + j], w[_CURVE + j]
        dips = (curve > _MILD_CURVE) & (w[_RISE + j] + curve > 0)
        n_dips += dips
        length = -slope / (2 * curve) if dips else 1.0
        w[_LENGTH + j] = length
        _set_piece(w, j, slope, curve, length, 0.0, 1.0)
        w[_SUM0 + j] = w[_SUM1 + j] = w[_SUM2 + j] = w[_SUM3 + j] = w[_SUM4 + j] = 0.0
    _add_piece(w, count)
    if n_dips:
        for j in range(count):
            curve, rest = w[_CURVE + j], max(1 - w[_LENGTH + j], 0.0)
            _set_piece(w, j, -(w[_RISE + j] + curve), curve, rest, 1.0, -1.0)
        _add_piece(w, count)
    for j in range(count):
        i = np.int64(hard[j] & np.uint64(CHUNK - 1))
        width, inverse = w[_WIDTH + j], 1 / w[_SUM0 + j]
        m1, m2 = w[_SUM1 + j] * inverse, w[_SUM2 + j] * inverse
        m3, m4 = w[_SUM3 + j] * inverse, w[_SUM4 + j] * inverse
        w[MASS + i] = w[_SUM0 + j] * abs(width)
        w[MEAN + i] += width * m1
        w[VARIANCE + i] = width**2 * (m2 - m1 * m1)
        w[THIRD + i] = width**3 * (m3 - m1 * (3 * m2 - 2 * m1 * m1))
        w[FOURTH + i] = width**4 * (m4 - m1 * (4 * m3 - m1 * (6 * m2 - 3 * m1 * m1)))


@kernel(inline="always")
def _set_piece(
    w: Floats, j: int, slope: float, curve: float, length: float, start: float, direction: float
) -> None:
    """Set up ``exp(slope t + curve t²)``, for t from 0 to ``length``, as integral j's piece.

    It lies at ``x = start + direction * t``, and is cut short where the exponent reaches -_DEPTH.
    """
    discriminant = slope * slope - 4 * curve * _DEPTH
    inverse_cutoff = (math.sqrt(abs(discriminant)) - slope) / (2 * _DEPTH)
    length = 1 / inverse_cutoff if (discriminant > 0) & (inverse_cutoff * length > 1) else length
    w[_LINEAR + j], w[_SQUARE + j] = slope * length, curve * length * length
    w[_START + j], w[_STEP + j] = start, direction * length


@kernel()
def _add_piece(w: Floats, count: int) -> None:
    """Add each piece's integrals of x⁰ to x⁴ times the integrand to _SUM0 to _SUM4."""
    for node in range(len(_NODES)):
        t, weight = _NODES[node], _WEIGHTS[node]
        for j in range(count):
            at_start = w[_START + j] * w[_RISE + j]
            w[_INTEGRAND + j] = exp(at_start + t * (w[_LINEAR + j] + t * w[_SQUARE + j]))
        for j in range(count):
            step = w[_STEP + j]
            x, value = w[_START + j] + step * t, weight * abs(step) * w[_INTEGRAND + j]
            w[_SUM0 + j] += value
            w[_SUM1 + j] += value * x
            w[_SUM2 + j] += value * x * x
            w[_SUM3 + j] += value * x * x * x
            w[_SUM4 + j] += value * x * x * x * x


@kernel(REORDERED)
def add_conditionals(
    predictors: Floats,
    values: Floats,
    nodes: Integers,
    start: int,
    reference: Floats,
    weights: Floats,
    settings: Floats,
    sums: Floats,
    products: Floats,
) -> None:
    """Add some rows' share of each node's pseudolikelihood loss and its derivatives.

    Node k's conditional is ``exp(predictors[k] z - precision z² / 2)``, observed at
    ``values[nodes[k], start:]``. ``predictors`` is overwritten with the loss's derivative in it.
    ``sums[k]`` gains the loss and its derivative in the precision. ``products[k]`` gains the
    lower triangle of the Hessian in four statistics: z, t z, u z and -z²/2, where t and u are the
    linear combinations of the other parts that ``settings[k]`` defines.

    Parameters
    ----------
    predictors : ndarray of shape (n_nodes, n_rows_here)
    values : ndarray of shape (n_parts, n_rows)
        The standardised shares.
    nodes : ndarray of shape (n_nodes,)
    start : int
        The first of the rows to add.
    reference, weights : ndarray of shape (n_rows,)
        The reference part's share, which limits how far a node can rise, and each row's weight.
    settings : ndarray of shape (n_nodes, 8)
        The precision, the z at which the share is 0, 1 / SD, and the coefficients of t and u.
    sums, products : ndarray of shapes (n_nodes, 2) and (n_nodes, 10)
    """
    w, hard = np.empty(SCRATCH), np.empty(CHUNK, np.uint64)
    for k in range(len(nodes)):
        precision, low, inverse_sd, t_scale, t_shift, u_scale, u_shift, u_on_t = settings[k]
        for offset in range(0, predictors.shape[1], CHUNK):
            count = min(CHUNK, predictors.shape[1] - offset)
            predictor, z = predictors[k, offset:], values[nodes[k], start + offset :]
            share, weight = reference[start + offset :], weights[start + offset :]
            for i in range(count):
                high = z[i] + share[i] * inverse_sd
                # A row that leaves no room for this part gets a dummy interval and no weight.
                w[_WEIGHT + i] = weight[i] if high > low else 0.0
                w[HIGH + i] = high if high > low else low + 1
                w[A + i], w[B + i], w[LOW + i] = predictor[i], -0.5 * precision, low
                w[_VALUE + i] = z[i]
            integrate_chunk(w, hard, count)
            loss = slope = h00 = h10 = h11 = h20 = h21 = h22 = h30 = h31 = h32 = h33 = 0.0
            for i in range(count):
                a, x, mass = w[A + i], w[_VALUE + i], w[_WEIGHT + i]
                mean, variance, third = w[MEAN + i], w[VARIANCE + i], w[THIRD + i]
                loss += mass * (w[PEAK + i] - x * (a - 0.5 * precision * x))
                slope += mass * 0.5 * (x * x - mean * mean - variance)
                t = (x + share[i] * inverse_sd) * t_scale + t_shift
                u = a * u_scale + t * u_on_t + u_shift
                linear, mixed = mass * variance, -mass * (mean * variance + 0.5 * third)
                h00 += linear
                h10 += linear * t
                h11 += linear * t * t
                h20 += linear * u
                h21 += linear * u * t
                h22 += linear * u * u
                h30 += mixed
                h31 += mixed * t
                h32 += mixed * u
                h33 += mass * (mean * (mean * variance + third) + (w[FOURTH + i] - variance**2) / 4)
            for i in range(count):
                predictor[i] = w[_WEIGHT + i] * (w[MEAN + i] - w[_VALUE + i])
            sums[k, 0] += loss
            sums[k, 1] += slope
            for entry, total in enumerate((h00, h10, h11, h20, h21, h22, h30, h31, h32, h33)):
                products[k, entry] += total
