"""Whether a density reproduces the means and spreads of the data that it was fitted to."""

import numpy as np

from skcompo._simplex.density import Density
from skcompo._simplex.exponent import Exponent
from skcompo._simplex.scatter import Scatter
from skcompo._typing import Floats

_MEAN_TOLERANCE = 0.1  # In SDs.
_SPREAD_TOLERANCE = 0.08
# With more parts, a fit with several peaks never gets their weights right, and is slow to check.
_MOST_PARTS_WITH_PEAKS = 24


def reproduces(density: Density, data: Scatter) -> bool:
    """The tests run from the cheapest to the most exact, and the first to fail decides."""
    return looks_plausible(density, data) and _misfit(*density.integral[2:], data) <= 1


def looks_plausible(density: Density, data: Scatter) -> bool:
    """False if the density is far off. This much can be told from an unfinished fit."""
    if _has_stray_mass(density.exponent, data):
        return False
    if not density.concave and len(data.mean) <= _MOST_PARTS_WITH_PEAKS:
        return True
    moments = density.central_moments()
    return moments is not None and _misfit(*moments, data) <= 2


def _has_stray_mass(exponent: Exponent, data: Scatter) -> bool:
    """Whether some edge or corner towers over the data by more than its small volume can offset."""
    on_data = exponent(data.mean) - np.vdot(exponent.stiffness, data.covariance) / 2
    return bool(exponent.edge_peaks()[0].max() > on_data + 2 * (len(data.mean) - 1))


def _misfit(mean: Floats, sd: Floats, data: Scatter) -> float:
    """The worst error, in units of its tolerance."""
    mean_error = np.abs((mean - data.mean) / data.sd).max() / _MEAN_TOLERANCE
    return float(max(mean_error, np.abs(sd / data.sd - 1).max() / _SPREAD_TOLERANCE))
