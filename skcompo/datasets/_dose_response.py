"""Simulated signalling channels whose true capacity is known."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from scipy import optimize, special, stats
from sklearn.utils import check_scalar

from skcompo._fitting import make_generator
from skcompo._typing import Floats, Integers, Seed


@dataclass(frozen=True)
class ChannelTruth:
    """The exact properties of a simulated channel. Arrays follow ``doses``.

    Attributes
    ----------
    doses : ndarray of shape (n_inputs,)
        The inputs, ascending.
    capacity, mutual_information : float
        In bits; the second is for equally likely inputs.
    optimal_input_distribution : ndarray of shape (n_inputs,)
        A distribution that reaches the capacity.
    pcd : ndarray of shape (n_inputs, n_inputs)
        The best possible probability of telling each pair apart; NaN on the diagonal.
    times : ndarray of shape (n_times,)
        The time of each informative column: a single 0 unless the response is a series.
    """

    doses: Floats
    capacity: float
    mutual_information: float
    optimal_input_distribution: Floats
    pcd: Floats
    times: Floats


@dataclass(frozen=True)
class _Channel:
    doses: Floats
    times: Floats
    draw: Callable[[Integers, np.random.Generator], Floats]
    # Rows proportional to the probabilities of a fine partition of the responses, one an input.
    discretise: Callable[[], Floats]


def make_dose_response(
    n_cells: int = 300,
    *,
    family: str = "saturating",
    n_noise_columns: int = 0,
    random_state: Seed = None,
) -> tuple[Floats, Floats, ChannelTruth]:
    """Simulate single-cell responses to several doses, with the channel's true capacity.

    Parameters
    ----------
    n_cells : int, default=300
        Cells for each dose.
    family : str, default="saturating"
        How the response depends on the dose x.

        - ``"saturating"``: log Y is normal with mean 10x/(1+x) and SD 1, for x = 0 and ten
          doses spaced logarithmically from 0.01 to 100.
        - ``"normal"``, ``"gamma"``, ``"lognormal"``: mean x = 1 to 5, and SD 1.
        - ``"exponential"``: mean x = 1 to 5.
        - ``"variance"``: normal with mean 0 and SD x = 1, 3, 9.
        - ``"pulse"``: a series of 13 times, for six doses. An early peak saturates at low doses,
          and a late one tells the high doses apart. Noise is correlated in time.
        - ``"oscillation"``: 32 times of a noisy sine with x = 2 to 5 cycles and a random phase.
    n_noise_columns : int, default=0
        Standard normal columns to append. They leave the capacity unchanged.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the draw.

    Returns
    -------
    X : ndarray of shape (n_inputs * n_cells, n_times + n_noise_columns)
        The responses, sorted by dose.
    y : ndarray of shape (n_inputs * n_cells,)
        The doses.
    truth : ChannelTruth
        ``capacity``, ``mutual_information``, ``optimal_input_distribution``, ``pcd``, ``doses``
        and ``times``. They come from numerical integration, good to 0.001 bit.

    Examples
    --------
    >>> X, y, truth = make_dose_response(100, family="normal", random_state=0)
    >>> X.shape, round(truth.capacity, 2)
    ((500, 1), 0.98)
    """
    check_scalar(n_cells, "n_cells", Integral, min_val=1)
    check_scalar(n_noise_columns, "n_noise_columns", Integral, min_val=0)
    if family not in _FAMILIES:
        raise ValueError(f"family must be one of {list(_FAMILIES)}, not {family!r}.")
    generator = make_generator(random_state)
    channel, truth = _solved_channel(family)
    codes = np.repeat(np.arange(len(channel.doses)), n_cells)
    responses = channel.draw(codes, generator)
    noise = generator.standard_normal((len(codes), n_noise_columns))
    return np.hstack([responses, noise]), channel.doses[codes], deepcopy(truth)


@cache
def _solved_channel(family: str) -> tuple[_Channel, ChannelTruth]:
    channel = _FAMILIES[family]()
    matrix = np.maximum(channel.discretise(), 1e-300)
    matrix /= matrix.sum(axis=1, keepdims=True)
    negative_entropy = special.xlogy(matrix, matrix).sum(axis=1)

    def loss(p: Floats) -> tuple[float, Floats]:
        divergence = negative_entropy - matrix @ np.log(np.maximum(p @ matrix, 1e-300))
        return -p @ divergence, 1 - divergence

    uniform = np.full(len(matrix), 1 / len(matrix))
    best = optimize.minimize(
        loss,
        uniform,
        jac=True,
        method="SLSQP",
        bounds=optimize.Bounds(0, 1),
        constraints=optimize.LinearConstraint(np.ones(len(matrix)), 1, 1),
        options={"ftol": 1e-12, "maxiter": 500},
    )
    pcd = np.array([np.maximum(row, matrix).sum(axis=1) / 2 for row in matrix])
    np.fill_diagonal(pcd, np.nan)
    capacity, information = (float(-nats / np.log(2)) for nats in (best.fun, loss(uniform)[0]))
    return channel, ChannelTruth(channel.doses, capacity, information, best.x, pcd, channel.times)


def _one_column(doses: Floats, law: Callable[[Floats], Any]) -> _Channel:
    def draw(codes: Integers, generator: np.random.Generator) -> Floats:
        return law(doses[codes]).rvs(random_state=generator)[:, None]

    def discretise() -> Floats:
        laws = law(doses[:, None])
        edges = np.unique(laws.ppf(special.ndtr(np.linspace(-6, 6, 400))))
        return np.diff(laws.cdf(edges), prepend=0, append=1)

    return _Channel(doses, np.zeros(1), draw, discretise)


def _pulse() -> _Channel:
    doses = np.array([0, 0.01, 0.1, 1, 10, 100])
    times = np.arange(0.0, 121, 10)
    heights = np.column_stack([4 * doses / (0.05 + doses), 2.5 * doses / (10 + doses)])
    peaks = np.exp(-0.5 * ((times - np.array([[20], [90]])) / np.array([[8], [14]])) ** 2)
    means = heights @ peaks
    noise_root = np.linalg.cholesky(np.exp(-np.abs(times[:, None] - times) / 15))

    def draw(codes: Integers, generator: np.random.Generator) -> Floats:
        return means[codes] + generator.standard_normal((len(codes), len(times))) @ noise_root.T

    def discretise() -> Floats:
        # After whitening, only the plane of the two peaks carries information.
        _, plane = np.linalg.qr(np.linalg.solve(noise_root, peaks.T))
        first, second = (
            stats.norm.pdf(np.linspace(centres.min() - 6, centres.max() + 6, 150), centres[:, None])
            for centres in plane @ heights.T
        )
        return (first[:, :, None] * second[:, None, :]).reshape(len(doses), -1)

    return _Channel(doses, times, draw, discretise)


def _oscillation() -> _Channel:
    cycles = np.arange(2.0, 6)
    times = np.arange(32.0)
    amplitude = 0.7

    def draw(codes: Integers, generator: np.random.Generator) -> Floats:
        phase = generator.uniform(0, 2 * np.pi, (len(codes), 1))
        wave = amplitude * np.sin(2 * np.pi * cycles[codes, None] * times / len(times) + phase)
        return wave + generator.standard_normal(wave.shape)

    def discretise() -> Floats:
        # The Fourier magnitudes at the four frequencies are sufficient and independent: Rice at
        # the true one and Rayleigh elsewhere. Points come from the mixture over the inputs.
        signal = amplitude * np.sqrt(len(times) / 2)
        points = stats.qmc.Sobol(len(cycles), seed=0).random_base2(14)
        squares = -2 * np.log1p(-points)
        squares[:, 0] = stats.ncx2.ppf(points[:, 0], 2, signal**2)
        ratios = special.i0(signal * np.sqrt(squares.T))
        posterior = ratios / ratios.sum(axis=0)
        return np.hstack([np.roll(posterior, shift, axis=0) for shift in range(len(cycles))])

    return _Channel(cycles, times, draw, discretise)


def _lognormal_with_unit_sd(mean: Floats) -> Any:
    variance = np.log1p(mean**-2.0)
    return stats.lognorm(np.sqrt(variance), scale=mean * np.exp(-variance / 2))


_ONE_TO_FIVE = np.arange(1.0, 6)
_FAMILIES: dict[str, Callable[[], _Channel]] = {
    "saturating": lambda: _one_column(
        np.r_[0, np.logspace(-2, 2, 10)], lambda x: stats.lognorm(1, scale=np.exp(10 * x / (1 + x)))
    ),
    "normal": lambda: _one_column(_ONE_TO_FIVE, stats.norm),
    "gamma": lambda: _one_column(_ONE_TO_FIVE, lambda x: stats.gamma(x**2, scale=1 / x)),
    "exponential": lambda: _one_column(_ONE_TO_FIVE, lambda x: stats.expon(scale=x)),
    "lognormal": lambda: _one_column(_ONE_TO_FIVE, _lognormal_with_unit_sd),
    "variance": lambda: _one_column(np.array([1.0, 3, 9]), lambda x: stats.norm(scale=x)),
    "pulse": _pulse,
    "oscillation": _oscillation,
}
