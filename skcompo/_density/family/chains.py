"""Markov chains that turn a proposal's draws into draws from the model itself."""

import numpy as np

from skcompo._density.family.exponent import eliminate
from skcompo._density.family.gibbs import follow_lines, trade_pairs
from skcompo._density.family.propagation import Peak
from skcompo._density.family.proposal import Mixture
from skcompo._utils.typing import Floats, Integers

MOST_STEPS = 300
# Chains count as mixed once every statistic's correlation with its start is below this.
_MIXED_CORRELATION = 0.25
# Only this many peaks, the heaviest, supply directions for the line moves.
_MOST_PEAKS_WITH_LINES = 8


class Chains:
    """Parallel Markov chains with three kinds of move, each quick where the others are slow.

    1. A Gibbs move redraws how two parts divide their joint share. It works well near the boundary.
    2. A Gibbs move along one of a peak's whitened axes copes with strong correlations.
    3. If ``jumps`` is True, an independence Metropolis-Hastings move proposes a fresh draw of the
       mixture. It carries chains between peaks, so that each peak gets its right weight.
    """

    def __init__(self, mixture: Mixture, jumps: bool) -> None:
        self.mixture, self.jumps = mixture, jumps
        self.exponent = exponent = mixture.peaks[0].exponent
        # A part close to 1 is mostly rounding error, so it must not enter the exponent.
        pivot = int(exponent.centre.argmax())
        self.slope = exponent.slope - exponent.slope[pivot]
        self.stiffness = eliminate(exponent.stiffness, pivot)
        self.lines = [self._lines(peak) for peak in mixture.peaks[:_MOST_PEAKS_WITH_LINES]]
        widths = mixture.masses @ np.array([peak.sd for peak in mixture.peaks])
        self.partner_odds = widths / widths.sum()
        if jumps:
            self.partner_odds = (self.partner_odds + 1 / len(widths)) / 2

    def advance(self, states: Floats, n_steps: int, rng: np.random.Generator) -> None:
        """Move every chain in place. ``states`` has shape (n_chains, n_parts)."""
        centre = self.exponent.centre
        for _ in range(n_steps):
            for _ in range(3 if self.jumps else 1):
                trade_pairs(states, self._pairs(rng), centre, self.slope, self.stiffness, rng)
                directions, pulls = self.lines[rng.integers(len(self.lines))]
                follow_lines(states, directions, pulls, centre, self.slope, rng)
            states /= states.sum(axis=1, keepdims=True)
            if self.jumps:
                offers = self.mixture.draw(rng.random(states.shape))
                gains = self.mixture.log_weights(offers) - self.mixture.log_weights(states)
                accepted = gains > -rng.standard_exponential(len(states))
                states[accepted] = offers[accepted]

    def estimate_mixing_steps(self, states: Floats, rng: np.random.Generator) -> int | None:
        """Advance ``states`` until they are nearly uncorrelated with their start.

        Returns the number of steps that it took, or None if ``MOST_STEPS`` were not enough.
        """
        start = self._standardised_statistics(states)
        for n_steps in range(1, MOST_STEPS + 1):
            self.advance(states, 1, rng)
            if (
                np.mean(start * self._standardised_statistics(states), axis=0).max()
                < _MIXED_CORRELATION
            ):
                return n_steps
        return None

    def _standardised_statistics(self, states: Floats) -> Floats:
        """Each share and the exponent, standardised across chains: (n_chains, n_parts + 1)."""
        statistics = np.column_stack([states, self.exponent(states)])
        statistics -= statistics.mean(axis=0)
        # Ignore the exponent if it is constant up to rounding.
        statistics[:, -1] *= statistics[:, -1].std() > 1e-6
        return statistics / np.maximum(statistics.std(axis=0), 1e-300)

    def _pairs(self, rng: np.random.Generator) -> Integers:
        """Pair each part with another, drawn by ``partner_odds``. The shape is (n_pairs, 2).

        Partners with a large SD are preferred, since they leave the pair more room to move.
        """
        odds, parts = self.partner_odds, np.arange(len(self.partner_odds))
        bounds = np.cumsum(odds)
        # Invert the cumulative distribution, skipping over each part's own interval.
        levels = rng.random(len(odds)) * (1 - odds)
        levels += odds * (levels >= bounds - odds)
        partners = np.minimum(np.searchsorted(bounds, levels), parts[-1])
        return np.column_stack([parts, partners])[partners != parts]

    def _lines(self, peak: Peak) -> tuple[Floats, Floats]:
        """The arguments ``directions`` and ``pulls`` of ``follow_lines``, for one peak."""
        # The symmetric root is the whitening that stays closest to moving one part at a time.
        values, vectors = np.linalg.eigh(peak.covariance / peak.sd / peak.sd[:, None])
        values[0] = 0  # The direction that would change the sum of the shares.
        directions = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T * peak.sd
        directions[:, peak.sd.argmax()] -= directions.sum(axis=1)
        return directions, directions @ self.stiffness
