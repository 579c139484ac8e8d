"""A max-ent density ready for use. This is where a way to normalise and to sample it is chosen.

``Density._integrate`` takes the first of these whose own error estimate is small enough:

1. expectation propagation, if the density has one peak (always, for very many parts);
2. importance sampling, if it is log-concave or has few parts;
3. bridge sampling.

``Density.sample`` uses rejection if enough draws are accepted, and Markov chains otherwise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skcompo._density.family import partition
from skcompo._density.family.chains import MOST_STEPS, Chains
from skcompo._density.family.exponent import Exponent, deviations
from skcompo._density.family.landscape import MANY_PARTS, Landscape
from skcompo._density.family.linalg import canonical_order
from skcompo._density.family.partition import Integral
from skcompo._density.family.peaks import boundary_mass, is_concave
from skcompo._density.family.rejection import RejectionSampler
from skcompo._utils.parallel import run_tasks
from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Floats

# Up to this many parts, Sobol points cover the whole simplex, whatever the shape of the density.
_FEW_PARTS = 4
# With more parts, sampling would take hours. A density with one peak then gets the estimate from
# expectation propagation, however large its error.
_MOST_SAMPLED_PARTS = 500
# Below this share of accepted draws, chains are quicker than rejection.
_LEAST_ACCEPTANCE = 0.05
# In SDs. If a mean over weighted draws is noisier than this, chains are used for it.
_MOST_NOISE = 0.04
# The number of chains from which the mixing time is estimated.
_PILOT_CHAINS = 400
# Entries of the states that one sampling task advances.
_TASK_SIZE = 2**16


class _Accuracy(NamedTuple):
    """The errors of log Z, in nats, that each method must reach, and the most draws to spend."""

    accepted_from_propagation: float
    sought_by_importance: float
    accepted_from_importance: float
    most_draws: int


def _accuracy_for(n_parts: int) -> _Accuracy:
    """Tight for few parts, where accuracy is cheap.

    With many parts it is looser, since log-likelihoods then differ by far more than the error.
    """
    if n_parts <= _FEW_PARTS:
        return _Accuracy(1e-5, 3e-4, 3e-3, 2**17)
    return _Accuracy(2e-3 if n_parts <= MANY_PARTS else 0.05, 4e-3, 0.02, 2**19 // n_parts)


@stored_record("maxent density")
@dataclass(eq=False)
class Density:
    """The density proportional to ``exp(exponent)`` on the simplex.

    ``sites``, of shape (n_parts,), are the site precisions that a likelihood fit has found. Giving
    them also declares that the exponent is concave.
    """

    exponent: Exponent
    seed: int = 0
    sites: Floats | None = None
    known_integral: Integral | None = None  # A field, so that a saved model keeps it.

    def __post_init__(self) -> None:
        exponent = self.exponent
        # The landscape has the parts in this canonical order, so that its Monte Carlo estimates do
        # not depend on the order of the columns. ``_back`` undoes it.
        self._order = canonical_order(exponent.centre, np.diag(exponent.stiffness), exponent.slope)
        self._back = np.argsort(self._order)

    @cached_property
    def concave(self) -> bool:
        return self.sites is not None or is_concave(self.exponent)

    @property
    def integral(self) -> Integral:
        """The log partition function of the exponent, and each part's mean and SD."""
        if self.known_integral is None:
            integral = self._unsorted(self._integrate())
            is_trusted = self._landscape.found_all_mass
            self.known_integral = integral if is_trusted else integral._replace(error=np.inf)
        return self.known_integral

    def _integrate(self) -> Integral:
        landscape, n_parts = self._landscape, len(self._order)
        accuracy = _accuracy_for(n_parts)
        if landscape.has_one_peak:
            estimate = partition.by_propagation(landscape.peaks.found[0])
            if estimate.error < accuracy.accepted_from_propagation or n_parts > _MOST_SAMPLED_PARTS:
                return estimate
        estimate, draws = self._by_importance()
        can_miss_mass = not self.concave and n_parts > _FEW_PARTS
        if not can_miss_mass and estimate.error < accuracy.accepted_from_importance:
            return estimate
        return partition.by_bridge(landscape.chains, draws, estimate.log_partition, self.seed)

    def sample(
        self, n_samples: int, rng: np.random.Generator, n_jobs: int | None, verbose: int
    ) -> tuple[Floats, bool]:
        """Independent draws, and whether the chains behind them (if any) had time to mix."""
        if self._rejection and self._rejection.acceptance >= _LEAST_ACCEPTANCE:
            return self._rejection.draw(n_samples, rng), True
        # One mixing time leaves a correlation of 0.25 with the start, so three leave under 0.02.
        # The start is a draw of the proposal, which is already close to the density.
        n_steps = 3 * (self._mixing_steps or MOST_STEPS)
        draws = _draw_by_chains(self._landscape.chains, n_samples, n_steps, rng, n_jobs, verbose)
        return draws[
            :, self._back
        ], self._mixing_steps is not None and self._landscape.found_all_mass

    def central_integral(self) -> Integral | None:
        """A cheap integral over the central peak alone, by EP. None if there is no such peak."""
        peak = self._landscape.central_peak
        return self._unsorted(partition.by_propagation(peak)) if peak else None

    def rough_integral(self) -> Integral:
        """A cheap integral over all the peaks, from one batch of importance sampling."""
        if self.known_integral is not None or self._landscape.has_one_peak:
            return self.integral
        return self._unsorted(
            partition.by_importance(self._landscape.mixture, np.inf, 0, self.seed)[0]
        )

    def weighted_draws(self, n_chains: int) -> tuple[Floats, Floats, float]:
        """Reproducible draws for taking means: by importance sampling, or else from chains.

        Returns the draws (n_draws, n_parts), their weights (n_draws,), which sum to 1, and the
        Monte Carlo error of a weighted mean, in SDs. ``n_chains`` is the least number of draws if
        chains are used.
        """
        mixture, n_parts = self._landscape.mixture, len(self._order)
        draws = partition.by_importance(mixture, 0.015, 2**22 // n_parts, self.seed)[1]
        weights = softmax(draws.log_weights)
        # Sobol points in a few dimensions do much better than random ones.
        noise = float(np.linalg.norm(weights)) / (5 if n_parts <= 8 else 1)
        if noise <= _MOST_NOISE:
            return draws.shares[:, self._back], weights, noise
        # Chains are the last resort. Rounding errors change their draws, so the result depends on
        # the order of the columns.
        shares = self.sample(max(n_chains, 2000), np.random.default_rng(self.seed), 1, 0)[0]
        return shares, np.full(len(shares), 1 / len(shares)), 2 * len(shares) ** -0.5

    def mean_and_covariance(self) -> tuple[Floats, Floats]:
        """Approximate moments: by propagation for a concave exponent, and else from draws."""
        if self.concave and (peak := self._landscape.central_peak):
            return peak.mean[self._back], peak.covariance[np.ix_(self._back, self._back)]
        shares, weights, _ = self.weighted_draws(4 * len(self._order))
        centred = deviations(shares, weights @ shares)
        return weights @ shares, centred.T * weights @ centred

    def boundary_mass(self) -> float:
        return boundary_mass(self._landscape.exponent)

    def _unsorted(self, integral: Integral) -> Integral:
        return integral._replace(mean=integral.mean[self._back], sd=integral.sd[self._back])

    def _by_importance(self) -> tuple[Integral, partition.WeightedDraws]:
        accuracy = _accuracy_for(len(self._order))
        return partition.by_importance(
            self._landscape.mixture, accuracy.sought_by_importance, accuracy.most_draws, self.seed
        )

    @cached_property
    def _landscape(self) -> Landscape:
        sites = None if self.sites is None else self.sites[self._order]
        return Landscape(self.exponent.reorder(self._order), self.concave, sites)

    @cached_property
    def _rejection(self) -> RejectionSampler | None:
        return RejectionSampler.of(self.exponent) if self.concave else None

    @cached_property
    def _mixing_steps(self) -> int | None:
        rng, landscape = np.random.default_rng(0), self._landscape
        if landscape.has_one_peak:
            states = landscape.mixture.draw(rng.random((_PILOT_CHAINS, len(self._order))))
        else:
            states = partition.resample(self._by_importance()[1], _PILOT_CHAINS, rng)
        return landscape.chains.estimate_mixing_steps(states, rng)


def _draw_by_chains(
    chains: Chains,
    n_samples: int,
    n_steps: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> Floats:
    """One chain for each draw, so that the draws are independent however the chains mix."""
    n_entries = n_samples * len(chains.slope)
    n_tasks = 2 * -(-n_entries // (2 * _TASK_SIZE)) if n_entries > 4096 else 1
    sizes = np.diff(np.linspace(0, n_samples, min(n_tasks, n_samples) + 1).astype(int))
    seeds = rng.integers(2**63, size=len(sizes))
    blocks = run_tasks(
        _run_chains,
        [(chains, size, n_steps, seed) for size, seed in zip(sizes, seeds, strict=True)],
        task_size=150.0 * n_entries / len(sizes) * n_steps,
        n_jobs=n_jobs,
        verbose=verbose,
        description="Draws",
    )
    return np.vstack(blocks)


def _run_chains(chains: Chains, size: int, n_steps: int, seed: int) -> Floats:
    rng = np.random.default_rng(seed)
    states = chains.mixture.draw(rng.random((size, len(chains.slope))))
    chains.advance(states, n_steps, rng)
    return states
