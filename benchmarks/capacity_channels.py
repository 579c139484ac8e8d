"""Channels that code the dose in dynamics, with exact likelihoods and so a known capacity.

In nearly all of them the cells are out of step, so that the mean track says little or nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from benchmarks.common import write_table
from skcompo import ChannelCapacity
from skcompo.information import ResponseClassifier

T = np.arange(48.0)


class Channel:
    """A subclass has ``n_inputs``, ``draw_one_input`` and ``log_likelihoods``."""

    n_markers = 1

    def draw(self, n_cells, seed):
        """Tracks, of shape (cells, times) or (cells, times, markers), and their inputs."""
        X, y = self._draw_flat(n_cells, seed)
        return (X if self.n_markers == 1 else X.reshape(len(X), self.n_markers, -1).mT), y

    @cached_property
    def capacity(self):
        """In bits, by the Blahut-Arimoto iteration on fresh cells. It is good to about 0.01."""
        X, y = self._draw_flat(4000, 12345)
        likelihoods = softmax(self.log_likelihoods(X), axis=0)
        own, p = likelihoods[y, np.arange(len(y))], np.full(self.n_inputs, 1 / self.n_inputs)
        for _ in range(100):
            gains = p * np.exp(np.log(own / (p @ likelihoods)).reshape(len(p), -1).mean(axis=1))
            p = gains / gains.sum()
        return float(np.log2(gains.sum()))

    def _draw_flat(self, n_cells, seed):
        generator, inputs = np.random.default_rng(seed), range(self.n_inputs)
        X = np.vstack([self.draw_one_input(x, n_cells, generator) for x in inputs])
        return X, np.repeat(inputs, n_cells)


@dataclass
class Mixture(Channel):
    """A cell shows one of its input's curves, plus normal noise with that input's covariance.

    ``curves`` has the shape (n_inputs, n_curves, n_columns), with the markers one after the other.
    ``covariances`` is one for each input, one for all, or a variance.
    """

    curves: np.ndarray
    covariances: np.ndarray | float
    n_markers: int = 1

    def __post_init__(self):
        self.curves = np.asarray(self.curves, dtype=float)
        self.n_inputs, _, width = self.curves.shape
        given = self.covariances
        given = given * np.eye(width) if np.isscalar(given) else np.asarray(given)
        self.roots = np.linalg.cholesky(np.broadcast_to(given, (self.n_inputs, width, width)))

    def draw_one_input(self, x, n_cells, generator):
        means = self.curves[x, generator.integers(self.curves.shape[1], size=n_cells)]
        return means + generator.normal(size=means.shape) @ self.roots[x].T

    def log_likelihoods(self, X):
        rows = []
        for curves, root in zip(self.curves, self.roots, strict=True):
            cells, means = (solve_triangular(root, own.T, lower=True) for own in (X, curves))
            exponents = means.T @ cells - np.sum(means**2, axis=0)[:, None] / 2
            shared = np.sum(cells**2, axis=0) / 2 + np.log(root.diagonal()).sum()
            rows.append(np.logaddexp.reduce(exponents, axis=0) - shared)
        return np.array(rows)


@dataclass
class Telegraph(Channel):
    """A gene switches on and off at a rate that the input sets, and is seen through noise."""

    rates: tuple[float, ...]
    noise_sd: float

    @property
    def n_inputs(self):
        return len(self.rates)

    def draw_one_input(self, x, n_cells, generator):
        chances = np.r_[0.5, np.full(len(T) - 1, self.rates[x])]
        is_on = np.cumsum(generator.random((n_cells, len(T))) < chances, axis=1) % 2
        return generator.normal(is_on, self.noise_sd)

    def log_likelihoods(self, X):
        """By the forward algorithm of a hidden Markov model."""
        rates = np.array(self.rates)[:, None]
        chance_on, total = np.full((len(rates), len(X)), 0.5), 0.0
        for odds in np.exp((X.T - 0.5) / self.noise_sd**2):
            evidence = chance_on * odds + 1 - chance_on
            total = total + np.log(evidence)
            chance_on = rates + (1 - 2 * rates) * chance_on * odds / evidence
        return total


def bump(centre, sd=1.5, times=T):
    return np.exp(-(((times - centre) / sd) ** 2) / 2)


def decay(onset, lifetime):
    return (onset <= T) * np.exp(-np.abs(T - onset) / lifetime)


def cycles(period, times=T):
    """The fraction of its cycle that a wave has reached at each time, for 40 starting phases."""
    return (times / period + np.arange(40)[:, None] / 40) % 1


def sine(period, times=T, lag=0.0):
    return np.sin(2 * np.pi * cycles(period, times) + lag)


def memory(correlation, times=T):
    return correlation ** np.abs(times - times[:, None])


ONSETS = np.arange(4, 26, 0.5)
HALF = T[:24]
WALK = 0.06 * (15 + np.minimum(T, T[:, None])) + 0.06 * np.eye(len(T))
DRIFT = 2 * bump(T[:, None], 12) + 0.08 * np.eye(len(T))

CHANNELS = {
    "frequency, on a wandering baseline": Mixture(
        [0.45 * sine(period) for period in (8, 6, 4.7, 3.8)], 3 * memory(0.98) + 0.2 * np.eye(48)
    ),
    "number of pulses": Mixture(
        [[sum(bump(t + 7 * k) for k in range(n)) for t in ONSETS] for n in (1, 2, 3, 4)], 0.12
    ),
    "height of a pulse, on a random walk": Mixture(
        [[height * bump(t + 10, 1.2) for t in ONSETS] for height in (0, 1.2, 2.4, 3.6)], WALK
    ),
    "gap between two pulses": Mixture(
        [[bump(t) + bump(t + gap) for t in ONSETS] for gap in (5, 8, 12, 17)], 0.14
    ),
    "order of a large and a small pulse": Mixture(
        [[(1 + a) * bump(t) + (1 - a) * bump(t + 11) for t in ONSETS] for a in (-0.35, 0, 0.35)],
        0.08,
    ),
    "gap between two pulses, on a drift": Mixture(
        [[bump(t) + bump(t + gap) for t in ONSETS] for gap in (5, 8, 12, 17)], DRIFT
    ),
    "duration of a plateau": Mixture(
        [[(t < T) & (t + length >= T) for t in ONSETS] for length in (4, 8, 13, 19)], 0.22
    ),
    "rate of decay": Mixture([[decay(t, life) for t in ONSETS] for life in (1.5, 3, 6, 12)], 0.06),
    "duty cycle": Mixture([cycles(11) < share for share in (0.2, 0.35, 0.5, 0.65)], 0.4),
    "direction of a sawtooth": Mixture([sign * (1.6 * cycles(13) - 0.8) for sign in (1, -1)], 0.45),
    "rate of random switching": Telegraph((0.03, 0.12, 0.3, 0.55), 0.28),
    "memory of the noise": Mixture(np.zeros((3, 1, 48)), [memory(r) for r in (-0.2, 0.3, 0.7)]),
    "depth of a wave's swelling": Mixture(
        [
            ((1 + depth * sine(20)[::4, None]) * sine(4.3)[::3]).reshape(-1, len(T))
            / np.sqrt(1 + depth**2 / 2)
            for depth in (0, 0.45, 0.9)
        ],
        0.2,
    ),
    "size of the noise, late in the track": Mixture(
        np.zeros((3, 1, 48)), [WALK + np.diag(np.where(T < 34, 0.1, v)) for v in (0.1, 0.5, 1.5)]
    ),
    "two markers: delay of a pulse": Mixture(
        [
            [np.r_[bump(t, times=HALF), bump(t + delay, times=HALF)] for t in ONSETS[:24]]
            for delay in (0, 1.5, 3, 5)
        ],
        0.09,
        n_markers=2,
    ),
    "two markers: phase of a wave": Mixture(
        [np.c_[sine(9, HALF), sine(9, HALF, lag)] for lag in (-1, 0, 1, 2)], 0.6, n_markers=2
    ),
    "two markers: correlation": Mixture(
        np.zeros((3, 1, 48)),
        [np.kron([[1, r], [r, 1]], memory(0.5, HALF)) for r in (-0.5, 0.1, 0.6)],
        n_markers=2,
    ),
}


def shares_found(channel, model, n_cells, n_runs):
    """The mean share of the truth that a model finds."""
    found = [model.fit(*channel.draw(n_cells, seed)).capacity_ for seed in range(n_runs)]
    return f"{np.mean(found) / channel.capacity:.0%}"


def main(n_runs=5):
    rows = []
    for name, channel in CHANNELS.items():
        default, linear = ChannelCapacity(), ChannelCapacity(ResponseClassifier(basis="linear"))
        settings = [(default, 100), (default, 500), (linear, 500)]
        few, many, plain = (shares_found(channel, *each, n_runs) for each in settings)
        view = next(iter(default.estimator_.view_contributions_))
        rows.append([name, f"{channel.capacity:.2f}", many, few, plain, view])
    write_table(
        "capacity-channels",
        ["the dose sets", "true capacity", "default", "default, 100 cells", "linear", "first view"],
        rows,
        f"The true capacity in bits, and the share of it that is found in tracks of {len(T)} "
        f"values. Means of {n_runs} runs, with 500 cells an input unless stated. 'Linear' is "
        "held-out logistic regression on the frames. Made by "
        "`python -m benchmarks.capacity_channels`.",
    )


if __name__ == "__main__":
    main()
