"""Whether a density reproduces the means and spreads of the data that it was fitted to."""

import numpy as np

from skcompo._density.family.density import Density
from skcompo._density.family.partition import Integral
from skcompo._density.fitting.scatter import Scatter

_MEAN_TOLERANCE = 0.1  # In SDs.
_SPREAD_TOLERANCE = 0.08  # The relative error of an SD.


def reproduces(density: Density, data: Scatter) -> bool:
    """Whether every part's mean and SD under the density are within tolerance of the data's.

    The cheap checks come first, so that a density that is far off is never integrated.
    """
    if not looks_plausible(density, data):
        return False
    if not density.concave and not _is_near(density.rough_integral(), data):
        return False
    return _misfit(density.integral, data) <= 1


def looks_plausible(density: Density, data: Scatter) -> bool:
    """Cheap checks, which are False only if the density is far off. The fit may be unfinished."""
    if density.concave:
        quick = density.central_integral()
        return quick is not None and _is_near(quick, data)
    exponent, n_parts = density.exponent, len(data.mean)
    mean_exponent = exponent(data.mean) - np.vdot(exponent.stiffness, data.covariance) / 2
    # The mass lies away from the data if the exponent on an edge or corner of the simplex exceeds
    # its mean over the data by more than the small volume there can offset: 2 nats per dimension.
    if exponent.edge_peaks()[0].max() > mean_exponent + 2 * (n_parts - 1):
        return False
    # With the data's moments, log Z would be at most their mean exponent plus Gaussian entropy.
    kept = np.arange(n_parts) != data.sd.argmax()
    entropy = np.linalg.slogdet(2 * np.pi * np.e * data.covariance[kept][:, kept])[1] / 2
    return bool(density.boundary_mass() <= mean_exponent + entropy + 1)


def _is_near(rough: Integral, data: Scatter) -> bool:
    """Rough moments are allowed 2 to 6 tolerances, by the error of their integral."""
    return _misfit(rough, data) <= 2 + min(30 * rough.error, 4)


def _misfit(moments: Integral, data: Scatter) -> float:
    """The worst error, in units of its tolerance."""
    mean_error = np.abs((moments.mean - data.mean) / data.sd).max() / _MEAN_TOLERANCE
    return float(max(mean_error, np.abs(moments.sd / data.sd - 1).max() / _SPREAD_TOLERANCE))
