"""Slow, plain answers that share no code with the package."""

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.special import expit, gammaln, logsumexp, softmax


def exponent(shares, h, K):
    return shares @ h + 0.5 * np.sum(shares @ K * shares, axis=-1)


def simplex_grid(n_parts, n_nodes):
    """Gauss-Legendre points and log weights on the simplex, by breaking a stick."""
    nodes, weights = leggauss(n_nodes)
    nodes, weights = (nodes + 1) / 2, weights / 2
    points, log_weights = np.ones((1, 1)), np.zeros(1)
    for _ in range(n_parts - 1):
        points, log_weights = np.repeat(points, n_nodes, axis=0), np.repeat(log_weights, n_nodes)
        rest, cut = points[:, -1], np.tile(nodes, len(points) // n_nodes)
        log_weights += np.log(rest * np.tile(weights, len(points) // n_nodes))
        points = np.column_stack([points[:, :-1], rest * cut, rest * (1 - cut)])
    return points, log_weights


def by_quadrature(h, K, n_nodes):
    """log Z, the mean and the covariance, for a few parts."""
    points, log_weights = simplex_grid(len(h), n_nodes)
    log_mass = exponent(points, h, K) + log_weights
    mass = softmax(log_mass)
    mean = mass @ points
    return logsumexp(log_mass), mean, (points - mean).T * mass @ (points - mean)


def separable(linear, square):
    """(h, K) in standard form for exp(Σ linear_i s_i + square_i s_i²), and the constant removed."""
    K = -(square[:, None] + square)
    np.fill_diagonal(K, 0)
    h = linear + square
    return h - h[-1], K, h[-1]


def separable_log_partition(linear, square, n_steps=1000):
    """Convolve the parts' factors by the trapezoid rule, and extrapolate the step to 0."""

    def on_grid(n):
        x = np.linspace(0, 1, n + 1)
        lag = np.arange(n + 1)[:, None] - np.arange(n + 1)
        rule = np.where(lag >= 0, -np.log(n), -np.inf) - np.log(2) * (lag == 0)
        rule[:, 0] -= np.log(2)
        rule[0] = -np.inf
        total = linear[0] * x + square[0] * x**2
        for a, b in zip(linear[1:], square[1:], strict=True):
            terms = rule + total + (a * x + b * x**2)[lag]
            top = np.maximum(terms.max(axis=1), -1e300)
            with np.errstate(divide="ignore"):
                total = top + np.log(np.exp(np.maximum(terms - top[:, None], -700)).sum(axis=1))
        return total[-1]

    return (4 * on_grid(n_steps) - on_grid(n_steps // 2)) / 3


def metropolis(h, K, starts, n_sweeps, rng):
    """Random-walk trades between two parts, one chain for each row of ``starts``."""
    states, sd = starts.T.copy(), starts.std(axis=0)
    for _ in range(n_sweeps):
        for i, j in enumerate(rng.choice(len(h), len(h), p=sd / sd.sum())):
            steps = rng.normal(size=len(starts)) * min(sd[i], sd[j]) * 10 ** rng.uniform(-1, 0.5)
            gains = steps * (h[i] - h[j] + (K[i] - K[j]) @ states - K[i, j] * steps)
            inside = (-states[i] <= steps) & (steps <= states[j])
            steps *= inside & (gains > -rng.exponential(size=len(starts)))
            states[i] += steps
            states[j] -= steps
    return states.T


def logistic_grid(n_parts, n_nodes):
    """As ``simplex_grid``, with points that crowd towards the sides, where a density may soar."""
    t, step = np.linspace(-3.2, 3.2, n_nodes, retstep=True)
    cuts, rests = expit(np.pi * np.sinh(t)), expit(-np.pi * np.sinh(t))
    weights = step * np.pi * np.cosh(t) * cuts * rests
    points, log_weights = np.ones((1, 1)), np.zeros(1)
    for _ in range(n_parts - 1):
        node = np.tile(np.arange(n_nodes), len(points))
        points, log_weights = np.repeat(points, n_nodes, axis=0), np.repeat(log_weights, n_nodes)
        rest = points[:, -1]
        log_weights += np.log(rest * weights[node])
        points = np.column_stack([points[:, :-1], rest * cuts[node], rest * rests[node]])
    return points, log_weights


def count_scores(counts, draws):
    """The log of a density's mean under Dirichlet(counts + 1), from draws of the density."""
    constants = gammaln(counts.sum(axis=1) + counts.shape[1]) - gammaln(counts + 1).sum(axis=1)
    return logsumexp(counts @ np.log(draws + 1e-300).T, axis=1) - np.log(len(draws)) + constants
