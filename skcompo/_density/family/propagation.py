"""A Gaussian approximation to one peak of a given density, by expectation propagation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skcompo._density.family.exponent import Exponent, eliminate
from skcompo._density.family.kernels import IntervalMoments, interval_moments
from skcompo._density.family.linalg import (
    cholesky,
    invert_factored,
    log_determinant,
    solve_factored,
)
from skcompo._utils.typing import Floats

# The share of its update that the site of a nearby boundary takes.
_DAMPING = 0.7
# EP stops once ``Peak.misfit`` is below the first, or once the damping has fallen below the second.
_TOLERANCE, _LEAST_DAMPING = 1e-5, 1e-4
_MOST_NEWTON_STEPS = 300


@dataclass(frozen=True)
class Peak:
    """The density with each boundary replaced by ``exp(-site_slope x - site x² / 2)``.

    Here x is the part's deviation from ``mean``, and the result is Gaussian. Vectors have shape
    (n_parts,). ``covariance`` is singular, because the shares sum to 1.
    """

    exponent: Exponent
    mean: Floats
    covariance: Floats
    sites: Floats
    site_slopes: Floats
    log_volume: float  # Half the log determinant of the covariance of the first N - 1 parts.

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    @cached_property
    def cavities(self) -> Floats:
        """Each part's cavity precision, times its variance.

        A negative one is raised to 0, or the part would leave this peak for a far corner.
        """
        return np.maximum(1 - self.sites * self.sd**2, 0)

    @cached_property
    def marginals(self) -> IntervalMoments:
        """The moments of each part's tilted distribution, in SDs from ``mean``."""
        slopes, low = self.site_slopes * self.sd, np.maximum(-self.mean / self.sd, -40)
        return interval_moments(slopes, -self.cavities / 2, low, 40.0)

    @cached_property
    def misfits(self) -> Floats:
        """The tilted means, and then log variances, in standard units. All are 0 at convergence."""
        return np.append(self.marginals.mean, np.log(self.marginals.variance))

    @cached_property
    def misfit(self) -> float:
        return float(np.abs(self.misfits).max())

    @cached_property
    def log_mass(self) -> float:
        """The log integral over this peak: its entropy plus its mean exponent."""
        moments, gaussian = self.marginals, 0.5 * np.log(2 * np.pi * np.e)
        mean_exponents = self.site_slopes * self.sd * moments.mean
        mean_exponents -= self.cavities / 2 * (moments.variance + moments.mean**2)
        entropy = self.log_volume + (moments.log_integral - mean_exponents).sum() - gaussian
        # tr(stiffness covariance), from the identity that the two precisions sum to the inverse.
        curvature = len(self.mean) - 1 - self.sites @ self.sd**2
        return float(entropy + self.exponent(self.mean) - curvature / 2)

    def correction(self) -> tuple[float, float]:
        """The leading correction to ``log_mass``, and an estimate of the error that remains.

        It comes from the third and fourth tilted cumulants of pairs of correlated parts.
        See Opper, Paquet and Winther (2013), J Mach Learn Res 14:2857.
        """
        correlation = self.covariance / self.sd / self.sd[:, None]
        np.fill_diagonal(correlation, 0)
        moments, cubes = self.marginals, correlation**2 * correlation
        excess = moments.fourth - 3 * moments.variance**2
        third = moments.third @ cubes @ moments.third / 12
        fourth = excess @ (cubes * correlation) @ excess / 48
        unfinished = np.abs(self.misfits).sum() if self.misfit > 1e-3 else 0.0
        return float(third + fourth), float(abs(third) + abs(fourth) + unfinished)


def make_peak(exponent: Exponent, mean: Floats, sites: Floats, site_slopes: Floats) -> Peak | None:
    """The Gaussian with these sites, or None if it has no maximum."""
    factor, pivot = _factorise(exponent.stiffness, sites)
    if factor is None:
        return None
    covariance = invert_factored(factor)
    covariance[pivot, pivot] = 0
    totals = covariance.sum(axis=0)
    covariance[pivot] = covariance[:, pivot] = -totals
    covariance[pivot, pivot] = totals.sum()
    if not covariance[pivot, pivot] > 0:
        return None
    return Peak(exponent, mean, covariance, sites, site_slopes, -log_determinant(factor) / 2)


def at_summit(exponent: Exponent, summit: Floats) -> Peak | None:
    """A first Gaussian approximation at a summit, which is a result of ``climb``.

    Its sites are exact for parts whose distribution is exponential.
    """
    return make_peak(exponent, summit, 1 / summit**2, -1 / summit)


def propagate(peak: Peak | None, most_rounds: int = 100) -> Peak | None:
    """Run parallel EP until each part's tilted mean and variance match the Gaussian's.

    On a shallow peak of a convex exponent they may never match, so the iterate with the smallest
    misfit is returned.
    """
    if peak is None:
        return None
    best, damping = peak, 1.0
    for _ in range(most_rounds):
        if best.misfit < _TOLERANCE or damping < _LEAST_DAMPING:
            break
        moved = _update(peak, damping)
        if moved is None:
            damping /= 2
            continue
        # Correlated parts overshoot together, which shows as a change of direction.
        now, before = moved.misfits, peak.misfits
        overshot = now @ before < -0.3 * before @ before
        peak, damping = moved, damping / 2 if overshot else min(1.2 * damping, 1.0)
        best = peak if peak.misfit < best.misfit else best
    return best


def _update(peak: Peak, damping: float) -> Peak | None:
    """One damped update of all sites. None if it gives no Gaussian with a mean in the simplex."""
    moments = peak.marginals
    wanted = np.maximum(peak.sites + (1 / moments.variance - 1) / peak.sd**2, 0)
    # Distant boundaries do not affect each other, so their sites need no damping.
    rate = damping * np.where(peak.mean > 4 * peak.sd, 1.0, _DAMPING)
    sites = peak.sites + rate * (wanted - peak.sites)
    push = rate * moments.mean / (moments.variance * peak.sd)
    moved = make_peak(peak.exponent, peak.mean, sites, peak.site_slopes)
    if moved is None:
        return None
    shift = moved.covariance @ push
    if not np.all(peak.mean + shift > 0):
        return None
    return replace(
        moved, mean=peak.mean + shift, site_slopes=peak.site_slopes - push + sites * shift
    )


def climb(exponent: Exponent, start: Floats) -> Floats:
    """A local maximum of the exponent plus the sum of log shares, by Newton's method.

    This point, a *summit*, is a mode of the density in log-ratio coordinates. Unlike a mode in the
    shares, which may sit on the boundary, it lies where the mass is. ``start`` is a composition of
    shape (n_parts,) without zeros.
    """
    shares, inflation = start, 1.0
    for _ in range(_MOST_NEWTON_STEPS):
        slope, inflation = exponent.gradient(shares), max(inflation / 4, 1.0)
        # Inflate the curvature of the logarithms until the Hessian is negative definite.
        while (factored := _factorise(exponent.stiffness, inflation / shares**2))[0] is None:
            inflation *= 4
        factor, pivot = factored
        assert factor is not None
        gradient = slope + 1 / shares
        gradient -= gradient[pivot]
        step = solve_factored(factor, gradient)
        if step @ gradient < 1e-6:
            break
        step[pivot] = -step.sum()
        # Line search over doubling lengths. Take the first local maximum, to stay on this peak.
        limit = 1 / max(-(step / shares).min(), 1e-300)
        lengths = np.unique(np.minimum(2.0 ** np.arange(-12, 5), 0.9 * limit))
        curvature = step @ exponent.stiffness @ step
        gains = lengths * (step @ (slope - slope[pivot]) - lengths / 2 * curvature)
        gains += np.log1p(np.outer(lengths, step / shares)).sum(axis=1)
        top = np.argmax(np.diff(gains, append=-np.inf) < 0)
        if gains[top] <= 0:
            break
        shares = shares + lengths[top] * step
    return shares


def _factorise(stiffness: Floats, sites: Floats) -> tuple[Floats | None, int]:
    """The Cholesky factor of ``stiffness + diag(sites)`` on the simplex, and its pivot.

    The pivot is the part with the least curvature, and is eliminated by the sum constraint. The
    factor is None if the matrix is not positive definite.
    """
    precision = stiffness + np.diag(sites)
    pivot = int(np.argmin(np.abs(np.diag(stiffness)) + sites))
    precision = eliminate(precision, pivot)
    precision[pivot, pivot] = 1
    return cholesky(precision), pivot
