"""Whether a density reproduces the means and spreads of the data that it was fitted to."""

import numpy as np

from skcompo._density.family.density import Density
from skcompo._density.family.partition import Integral
from skcompo._density.fitting.scatter import Scatter

_MEAN_TOLERANCE = 0.1  # In SDs.
_SPREAD_TOLERANCE = 0.08


def reproduces(density: Density, data: Scatter) -> bool:
    """The tests run from the cheapest to the most exact, and the first to fail decides."""
    return looks_plausible(density, data) and _misfit(density.integral, data) <= 1


def looks_plausible(density: Density, data: Scatter) -> bool:
    """False if the density is far off. This much can be told from an unfinished fit."""
    if density.concave:
        quick = density.central_integral()
        # Propagation's moments are rough, so allow 2 to 6 tolerances, by its own error.
        return quick is not None and _misfit(quick, data) <= 2 + min(30 * quick.error, 4)
    exponent, n_parts = density.exponent, len(data.mean)
    on_data = exponent(data.mean) - np.vdot(exponent.stiffness, data.covariance) / 2
    # Stray mass: an edge or corner towers over the data by more than its small volume can offset.
    if exponent.edge_peaks()[0].max() > on_data + 2 * (n_parts - 1):
        return False
    # With the data's moments, log Z would be at most their mean exponent plus Gaussian entropy.
    kept = np.arange(n_parts) != data.sd.argmax()
    entropy = np.linalg.slogdet(2 * np.pi * np.e * data.covariance[kept][:, kept])[1] / 2
    return bool(density.boundary_mass() <= on_data + entropy + 1)


def _misfit(moments: Integral, data: Scatter) -> float:
    """The worst error, in units of its tolerance."""
    mean_error = np.abs((moments.mean - data.mean) / data.sd).max() / _MEAN_TOLERANCE
    return float(max(mean_error, np.abs(moments.sd / data.sd - 1).max() / _SPREAD_TOLERANCE))
