"""Markov chains that turn a proposal's draws into draws from the model itself."""

import numpy as np

from skcompo._density.family.exponent import eliminate
from skcompo._density.family.gibbs import follow_lines, trade_pairs
from skcompo._density.family.propagation import Peak
from skcompo._density.family.proposal import Mixture
from skcompo._utils.typing import Floats, Integers

MOST_STEPS = 300


class Chains:
    """Three kinds of move, each of which is quick where the others are slow.

    Pairs trade freely near the boundary. Lines along a peak's whitened axes cross strong
    correlations. Jumps to fresh draws of the mixture give several peaks their right weights.
    """

    def __init__(self, mixture: Mixture, jumps: bool) -> None:
        self.mixture, self.jumps = mixture, jumps
        self.exponent = exponent = mixture.peaks[0].exponent
        # A part close to 1 is mostly rounding error, so it must not enter the exponent.
        pivot = int(exponent.centre.argmax())
        self.slope = exponent.slope - exponent.slope[pivot]
        self.stiffness = eliminate(exponent.stiffness, pivot)
        self.lines = [self._lines(peak) for peak in mixture.peaks[:8]]
        widths = mixture.masses @ np.array([peak.sd for peak in mixture.peaks])
        self.partner_odds = widths / widths.sum()
        if jumps:
            self.partner_odds = (self.partner_odds + 1 / len(widths)) / 2

    def advance(self, states: Floats, n_steps: int, rng: np.random.Generator) -> None:
        """Move every row of ``states``, in place."""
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
        """Advance until no part's correlation with its start is above 0.25; None if too slow."""
        start = self._watched(states)
        for n_steps in range(1, MOST_STEPS + 1):
            self.advance(states, 1, rng)
            if np.mean(start * self._watched(states), axis=0).max() < 0.25:
                return n_steps
        return None

    def _watched(self, states: Floats) -> Floats:
        watched = np.column_stack([states, self.exponent(states)])
        watched -= watched.mean(axis=0)
        # Ignore the exponent if it is constant up to rounding.
        watched[:, -1] *= watched[:, -1].std() > 1e-6
        return watched / np.maximum(watched.std(axis=0), 1e-300)

    def _pairs(self, rng: np.random.Generator) -> Integers:
        """Each part with another, preferably a wide one that can give it room."""
        odds, parts = self.partner_odds, np.arange(len(self.partner_odds))
        bounds = np.cumsum(odds)
        levels = rng.random(len(odds)) * (1 - odds)
        levels += odds * (levels >= bounds - odds)
        partners = np.minimum(np.searchsorted(bounds, levels), parts[-1])
        return np.column_stack([parts, partners])[partners != parts]

    def _lines(self, peak: Peak) -> tuple[Floats, Floats]:
        # The symmetric root is the whitening that stays closest to moving one part at a time.
        values, vectors = np.linalg.eigh(peak.covariance / peak.sd / peak.sd[:, None])
        values[0] = 0
        directions = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T * peak.sd
        directions[:, peak.sd.argmax()] -= directions.sum(axis=1)
        return directions, directions @ self.stiffness
