"""Estimates of a density's log partition function and moments, each with its error."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax
from scipy.stats import qmc

from skcompo._density.family.chains import Chains
from skcompo._density.family.propagation import Peak
from skcompo._density.family.proposal import Mixture
from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Floats

_BATCH = 4096
_N_CHAINS = 2048


@stored_record("integral")
class Integral(NamedTuple):
    """An estimate of log Z and its error, in nats, and each part's mean and SD."""

    log_partition: float
    error: float
    mean: Floats
    sd: Floats


class WeightedDraws(NamedTuple):
    """Draws of a mixture with their log importance weights."""

    shares: Floats
    log_weights: Floats


def by_propagation(peak: Peak) -> Integral:
    """The integral over one peak, by expectation propagation with its leading correction."""
    correction, error = peak.correction()
    return Integral(peak.log_mass + correction, error, peak.mean, peak.sd)


def by_importance(
    mixture: Mixture, target_error: float, most_draws: int, seed: int
) -> tuple[Integral, WeightedDraws]:
    """Importance sampling on Sobol points, which also returns its draws.

    Their number doubles until the standard error of log Z is at most ``target_error``, or until
    doubling would exceed ``most_draws``.
    """
    n_parts = len(mixture.peaks[0].mean)
    shares, log_weights = np.empty((0, n_parts)), np.empty(0)
    points = qmc.Sobol(n_parts, seed=seed)
    while True:
        fresh = mixture.draw(points.random(max(len(shares), _BATCH)))
        shares = np.vstack([shares, fresh])
        log_weights = np.append(log_weights, mixture.log_weights(fresh))
        weights = softmax(log_weights)
        # Each eighth of the sequence is balanced in itself, and so gives an estimate of its own.
        error = float(np.std(8 * weights.reshape(8, -1).sum(axis=1), ddof=1) / np.sqrt(8))
        if n_parts > 4:
            # Eight estimates can agree by chance, so keep a quarter of plain Monte Carlo's error.
            error = max(error, float(np.linalg.norm(weights - 1 / len(weights))) / 4)
        if error <= target_error or 2 * len(shares) > most_draws:
            log_partition = float(logsumexp(log_weights) - np.log(len(shares)))
            integral = Integral(log_partition, error, *_moments(shares, weights))
            return integral, WeightedDraws(shares, log_weights)


def by_bridge(chains: Chains, draws: WeightedDraws, guess: float, seed: int) -> Integral:
    """Bridge sampling, whose chains also reach mass that the mixture rarely visits.

    ``draws`` come from the chains' mixture, and ``guess`` is a first estimate of log Z. The error
    is infinite if the chains do not mix. See Meng and Wong (1996), Stat Sinica 6:831.
    """
    rng = np.random.default_rng(seed)
    states = resample(draws, _N_CHAINS, rng)
    n_steps = chains.estimate_mixing_steps(states, rng)
    snapshots = []
    chains.advance(states, n_steps or 0, rng)
    for _ in range(4):
        chains.advance(states, n_steps or 1, rng)
        snapshots.append(states.copy())
    shares = np.vstack(snapshots)
    at_chains, log_partition = chains.mixture.log_weights(shares), guess
    odds = np.log(len(shares) / len(draws.shares))
    # The fixed-point iteration for the optimal bridge function.
    for _ in range(100):
        from_mixture = expit(draws.log_weights - log_partition + odds)
        from_model = expit(log_partition - at_chains - odds)
        change = np.log((from_mixture.sum() + 1e-300) / (from_model.sum() + 1e-300))
        log_partition += change
        if abs(change) < 1e-6:
            break
    # A chain's snapshots are correlated, so they count as one observation.
    sides = from_mixture, from_model.reshape(len(snapshots), -1).mean(axis=0)
    variance = sum(side.var() / max(side.mean() ** 2, 1e-300) / len(side) for side in sides)
    error = np.sqrt(variance) if n_steps else np.inf
    even = np.full(len(shares), 1 / len(shares))
    return Integral(float(log_partition), float(error), *_moments(shares, even))


def resample(draws: WeightedDraws, size: int, rng: np.random.Generator) -> Floats:
    return draws.shares[rng.choice(len(draws.shares), size, p=softmax(draws.log_weights))]


def _moments(shares: Floats, weights: Floats) -> tuple[Floats, Floats]:
    mean = weights @ shares
    return mean, np.sqrt(weights @ (shares - mean) ** 2)
