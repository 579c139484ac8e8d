"""Exact draws from a concave exponent: draw from its Gaussian, and reject what falls outside."""

from typing import Self

import numpy as np

from skcompo._density.family.exponent import Exponent, eliminate
from skcompo._density.family.linalg import cholesky, invert_triangle, solve_factored
from skcompo._utils.typing import Floats

_PILOT_DRAWS = 256
_MOST_ENTRIES_AT_ONCE = 2**21


class RejectionSampler:
    """Draws ``mean + normals @ root``. ``acceptance`` is the share that lands in the simplex."""

    def __init__(self, mean: Floats, root: Floats) -> None:
        self.mean, self.root = mean, root
        pilot = self._propose(_PILOT_DRAWS, np.random.default_rng(0))
        self.acceptance = float(np.mean(pilot.min(axis=1) >= 0))

    @classmethod
    def of(cls, exponent: Exponent) -> Self | None:
        """None if the exponent is flat in some direction, and so has no Gaussian."""
        pivot = int(np.abs(np.diag(exponent.stiffness)).argmin())
        precision = eliminate(exponent.stiffness, pivot)
        precision[pivot, pivot] = 1
        if (factor := cholesky(precision)) is None:
            return None
        shift = solve_factored(factor, exponent.slope - exponent.slope[pivot])
        root = np.delete(invert_triangle(factor), pivot, axis=0)
        shift[pivot], root[:, pivot] = -shift.sum(), -root.sum(axis=1)
        return cls(exponent.centre + shift, root)

    def draw(self, n_samples: int, rng: np.random.Generator) -> Floats:
        kept, most = [], max(_MOST_ENTRIES_AT_ONCE // len(self.mean), 1)
        while n_samples > 0:
            draws = self._propose(min(int(np.ceil(n_samples / self.acceptance)), most), rng)
            if draws.min() < 0:
                draws = draws[draws.min(axis=1) >= 0]
            kept.append(draws[:n_samples])
            n_samples -= len(draws)
        return kept[0] if len(kept) == 1 else np.vstack(kept)

    def _propose(self, size: int, rng: np.random.Generator) -> Floats:
        draws = rng.standard_normal((size, len(self.root))) @ self.root
        draws += self.mean
        return draws
