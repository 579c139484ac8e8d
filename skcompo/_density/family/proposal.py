"""The proposal for importance sampling: a known density that is close to a max-ent model.

The parts are drawn one after another, each from a normal truncated at its true boundary. The
boundaries of the parts still to come are approximated by a peak's Gaussian sites.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp, softmax

from skcompo._density.family.exponent import Exponent, deviations
from skcompo._density.family.kernels import interval_moments
from skcompo._density.family.linalg import canonical_order, cholesky
from skcompo._density.family.propagation import Peak, make_peak
from skcompo._utils.typing import Floats


class Mixture:
    """A mixture of a sequential proposal for each peak, and a wide, defensive component.

    The last bounds the importance weights.
    """

    def __init__(self, peaks: Sequence[Peak], has_one_peak: bool) -> None:
        masses = softmax([peak.log_mass for peak in peaks])
        self.peaks, self.masses = peaks, masses
        self.components = [Sequential(peak) for peak in (*peaks, _widened(peaks[0], has_one_peak))]
        # 80% by the peaks' masses, 10% evenly among the peaks, and 10% to the defensive component.
        self.weights = np.append(0.8 * masses + 0.1 / len(peaks), 0.1)

    def draw(self, uniforms: Floats) -> Floats:
        """Map points of the N-dimensional unit cube to compositions."""
        chosen = np.searchsorted(np.cumsum(self.weights[:-1]), uniforms[:, 0])
        shares = np.empty_like(uniforms)
        for index in np.unique(chosen):
            rows = chosen == index
            shares[rows] = self.components[index].draw(uniforms[rows, 1:])
        return shares

    def log_weights(self, shares: Floats) -> Floats:
        """The log of the model's unnormalised density over this mixture's density."""
        densities = [component.log_density(shares) for component in self.components]
        mixture = logsumexp(np.log(self.weights)[:, None] + densities, axis=0)
        return self.peaks[0].exponent(shares) - mixture


class Sequential:
    """Draws the narrowest part first, and leaves the widest to take what remains."""

    def __init__(self, peak: Peak) -> None:
        self.order = canonical_order(peak.sd)
        self.mean, self.sites = peak.mean[self.order], peak.sites[self.order]
        self.site_slopes = peak.site_slopes[self.order]
        precision = peak.exponent.reorder(self.order).stiffness + np.diag(self.sites)
        precision = (
            precision[:-1, :-1] - precision[-1, :-1] - precision[:-1, -1:] + precision[-1, -1]
        )
        # Factorising in reverse gives each part's law given the earlier ones only.
        factor = cholesky(precision[::-1, ::-1] + np.diag(1e-13 * np.diag(precision)[::-1]))
        assert factor is not None
        whitener = factor.T[::-1, ::-1]
        self.scale = 1 / np.diag(whitener)
        # Row k times the deviations is the Gaussian slope of part k, per unit of its scale.
        self.regression = np.ascontiguousarray(-np.tril(whitener, -1))
        self.later_mass = np.cumsum(self.mean[:0:-1])[::-1]
        curvature = 1 - self.sites[:-1] * self.scale**2
        curvature[-1] -= self.sites[-1] * self.scale[-1] ** 2
        self.curvature = np.maximum(curvature, 1e-6)

    def draw(self, uniforms: Floats) -> Floats:
        x = np.empty((len(self.mean), len(uniforms)))
        used = np.zeros(len(uniforms))
        for k, scale in enumerate(self.scale):
            slope = self.regression[k, :k] @ x[:k] + self.site_slopes[k] * scale
            if k == len(self.scale) - 1:
                slope -= self._last_site_slope(used)
            low = -self.mean[k] / scale
            high = np.maximum((self.later_mass[k] - used) / scale, low)
            x[k] = scale * _quantile(slope, self.curvature[k], low, high, uniforms[:, k])
            used += x[k]
        x[-1] = -used
        return np.maximum(x.T + self.mean, 0)[:, np.argsort(self.order)]

    def log_density(self, shares: Floats) -> Floats:
        x = deviations(shares[:, self.order], self.mean)[:, :-1]
        used = np.cumsum(x, axis=1) - x
        slopes = x @ self.regression.T + self.site_slopes[:-1] * self.scale
        slopes[:, -1] -= self._last_site_slope(used[:, -1])
        low = -self.mean[:-1] / self.scale
        high = np.maximum((self.later_mass - used) / self.scale, low * (1 - 1e-12))
        z = x / self.scale
        log_integrals = interval_moments(slopes, -self.curvature / 2, low, high).log_integral
        terms = z * (slopes - self.curvature / 2 * z) - log_integrals
        return terms.sum(axis=1) - np.log(self.scale).sum()

    def _last_site_slope(self, used: Floats) -> Floats:
        """What to subtract from the last draw's slope, to remove the widest part's site.

        That draw also fixes the widest part, whose true boundary then takes the place of its site.
        ``used`` is the sum of the deviations drawn so far.
        """
        return (self.site_slopes[-1] - self.sites[-1] * used) * self.scale[-1]


def _widened(peak: Peak, has_one_peak: bool) -> Peak:
    """The peak with weaker sites; or, where mass may lie anywhere, the flat density."""
    if has_one_peak:
        wider = make_peak(peak.exponent, peak.mean, peak.sites / 4, peak.site_slopes)
        return wider or peak
    n_parts = len(peak.mean)
    centre, ones = np.full(n_parts, 1 / n_parts), np.ones(n_parts)
    flat = Exponent(centre, 0 * ones, np.zeros((n_parts, n_parts)))
    return make_peak(flat, centre, ones * n_parts**2 / 2, -ones * n_parts) or peak


def _quantile(slope: Floats, curvature: float, low: float, high: Floats, level: Floats) -> Floats:
    """The inverse distribution function of ``exp(slope x - curvature x² / 2)`` on an interval.

    Unlike rejection sampling it is smooth in the model, and so is any estimate built on it.
    """
    root = np.sqrt(curvature)
    start, end = low * root - slope / root, high * root - slope / root
    # The normal distribution function is accurate only in its lower tail.
    flip = start + end > 0
    lower, upper = np.where(flip, -end, start), np.where(flip, -start, end)
    level = np.clip(np.where(flip, 1 - level, level), 1e-16, 1 - 1e-16)
    log_upper = log_ndtr(upper)
    z = ndtri_exp(log_upper + np.log(level + (1 - level) * np.exp(log_ndtr(lower) - log_upper)))
    return np.clip((np.where(flip, -z, z) + slope / root) / root, low, high)
