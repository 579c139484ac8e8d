"""Maximum likelihood among log-concave max-ent densities, by expectation propagation.

Each boundary ``s_i >= 0`` acts like a Gaussian factor, its site. The sites supply part of the
precision that the data show, and the exponent supplies the rest, or none where they exceed it.
"""

from typing import NamedTuple

import numpy as np

from skcompo._simplex.exponent import Exponent
from skcompo._simplex.kernels import interval_moments
from skcompo._simplex.linalg import extrapolate
from skcompo._simplex.precision import Precision
from skcompo._typing import Floats

# A boundary more than 8 SDs away has no effect.
_INACTIVE = 64.0
_DAMPING = 0.7
_MEMORY = 4


class LikelihoodFit(NamedTuple):
    exponent: Exponent
    # For each direction, the data's variance over the most that a single peak allows.
    overdispersion: Floats
    n_iter: int
    converged: bool


def fit_likelihood(mean: Floats, gaussian: Precision, tol: float, max_iter: int) -> LikelihoodFit:
    """The exponent whose density has this mean and, as far as it can, this covariance."""
    root = gaussian.root / mean[:, None]  # Each part in units of its own mean.
    sites = (np.vecdot(root, root) > 1).astype(float)
    trail: list[tuple[Floats, Floats]] = []
    converged = False
    for n_iter in range(1, max_iter + 1):  # noqa: B007
        if sites.any():
            scaled = root * np.sqrt(sites)[:, None]
            overdispersion, axes = np.linalg.eigh(scaled.T @ scaled)
            variances = (root @ axes) ** 2 @ (1 / np.maximum(overdispersion, 1))
        else:
            overdispersion, axes = np.zeros(root.shape[1]), np.eye(root.shape[1])
            variances = np.vecdot(root, root)
        cavities = np.maximum(1 / variances - sites, 0)
        slopes, wanted = _match_means(cavities)
        change = wanted - sites
        # The approximation itself is no better than this, so more digits would buy nothing.
        if converged := np.abs(change * variances).max() <= 100 * tol:
            break
        sites = _next_sites(trail, sites, change, variances)
    factor = (axes.T @ gaussian.whitener) * np.sqrt(np.maximum(1 - overdispersion, 0))[:, None]
    exponent = Exponent(mean, slopes / mean, factor.T @ factor)
    return LikelihoodFit(exponent, overdispersion, n_iter, bool(converged))


def _match_means(cavities: Floats) -> tuple[Floats, Floats]:
    """Find the slopes that give ``exp(slope x - cavity x² / 2)`` on ``x >= -1`` a mean of 0.

    Also returns the precision that the boundary adds to each.
    """
    active = cavities < _INACTIVE
    slopes, sites, cavity = np.zeros_like(cavities), np.zeros_like(cavities), cavities[active]
    if not active.any():
        return slopes, sites
    slope = -np.exp(-cavity / 2) / np.sqrt(1 + 2 * cavity)
    for _ in range(30):
        moments = interval_moments(slope, -cavity / 2, -1.0, 40.0)
        slope -= moments.mean / moments.variance
        if np.abs(moments.mean).max() < 1e-10:
            break
    slopes[active], sites[active] = slope, np.maximum(1 / moments.variance - cavity, 0)
    return slopes, sites


def _next_sites(
    trail: list[tuple[Floats, Floats]], sites: Floats, change: Floats, variances: Floats
) -> Floats:
    """A damped step, with Anderson extrapolation for as long as the changes keep shrinking."""
    if trail and np.linalg.norm(change * variances) > np.linalg.norm(trail[-1][1] * variances):
        trail.clear()
    trail.append((sites + _DAMPING * change, change))
    del trail[:-_MEMORY]
    points, changes = np.array(trail).swapaxes(0, 1)
    # With less caution, rounding errors would be amplified to the size of the tolerance.
    return np.maximum(extrapolate(points, changes * variances, caution=1e-6), 0)
