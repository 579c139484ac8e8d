"""A Gaussian approximation to one peak of a given density, by expectation propagation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skcompo._simplex.exponent import Exponent, eliminate
from skcompo._simplex.kernels import Moments, interval_moments
from skcompo._simplex.linalg import cholesky, invert_factored, log_determinant, solve_factored
from skcompo._typing import Floats

_DAMPING = 0.7
_MOST_ROUNDS = 100
_MOST_NEWTON_STEPS = 300


@dataclass(frozen=True)
class Peak:
    """The density with each boundary replaced by ``exp(-pressure x - site x² / 2)``.

    Here x is the part's deviation from ``mean``, and the result is Gaussian.
    """

    exponent: Exponent
    mean: Floats
    covariance: Floats
    sites: Floats
    pressures: Floats
    log_volume: float  # Half the log determinant of the covariance of the first N - 1 parts.

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    @cached_property
    def cavities(self) -> Floats:
        """Each part's precision without its own site, in units of its variance."""
        return np.maximum(1 - self.sites * self.sd**2, 0)

    @cached_property
    def marginals(self) -> Moments:
        """Each part's density, in SDs from the mean, with its site undone and its boundary back."""
        slopes, low = self.pressures * self.sd, np.maximum(-self.mean / self.sd, -40)
        return interval_moments(slopes, -self.cavities / 2, low, 40.0)

    @cached_property
    def log_mass(self) -> float:
        """The log integral over this peak: its entropy plus its mean exponent."""
        moments, gaussian = self.marginals, 0.5 * np.log(2 * np.pi * np.e)
        mean_exponents = self.pressures * self.sd * moments.mean
        mean_exponents -= self.cavities / 2 * (moments.variance + moments.mean**2)
        entropy = self.log_volume + (moments.log_integral - mean_exponents).sum() - gaussian
        # tr(stiffness covariance), from the identity that the two precisions sum to the inverse.
        curvature = len(self.mean) - 1 - self.sites @ self.sd**2
        return float(entropy + self.exponent(self.mean) - curvature / 2)

    def correction(self) -> tuple[float, float]:
        """The leading error of ``log_mass``, from pairs of skewed parts, and a bound on the rest.

        See Opper, Paquet and Winther (2013), J Mach Learn Res 14:2857.
        """
        correlation = self.covariance / self.sd / self.sd[:, None]
        np.fill_diagonal(correlation, 0)
        moments, cubes = self.marginals, correlation**2 * correlation
        excess = moments.fourth - 3 * moments.variance**2
        third = moments.third @ cubes @ moments.third / 12
        fourth = excess @ (cubes * correlation) @ excess / 48
        return float(third + fourth), float(abs(third) + abs(fourth))


def make_peak(exponent: Exponent, mean: Floats, sites: Floats, pressures: Floats) -> Peak | None:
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
    return Peak(exponent, mean, covariance, sites, pressures, -log_determinant(factor) / 2)


def propagate(exponent: Exponent, summit: Floats) -> Peak | None:
    """Refine the sites, from a result of ``climb``, until each part's two marginals agree."""
    peak = make_peak(exponent, summit, 1 / summit**2, -1 / summit)
    damping = 1.0
    for _ in range(_MOST_ROUNDS if peak else 0):
        assert peak is not None
        moments = peak.marginals
        misfit = max(np.abs(moments.mean).max(), np.abs(moments.variance - 1).max())
        if misfit < 1e-5 or damping < 1e-3:
            break
        wanted = np.maximum(1 / moments.variance - peak.cavities, 0) / peak.sd**2
        # Distant boundaries do not affect each other, so their sites need no damping.
        rate = damping * np.where(peak.mean > 4 * peak.sd, 1.0, _DAMPING)
        sites = peak.sites + rate * (wanted - peak.sites)
        push = rate * moments.mean / (moments.variance * peak.sd)
        moved = make_peak(exponent, peak.mean, sites, peak.pressures)
        if moved is not None:
            shift = moved.covariance @ push
            if np.all(peak.mean + shift > 0):
                pressures = peak.pressures - push + sites * shift
                mean = peak.mean + shift
                peak = Peak(exponent, mean, moved.covariance, sites, pressures, moved.log_volume)
                continue
        damping /= 2
    return peak


def climb(exponent: Exponent, start: Floats) -> Floats:
    """A local maximum of the exponent plus the sum of log shares, by Newton's method.

    Unlike the mode, which may sit on the boundary, this point lies where the mass is.
    """
    shares, caution = start, 1.0
    for _ in range(_MOST_NEWTON_STEPS):
        slope, caution = exponent.gradient(shares), max(caution / 4, 1.0)
        while (factored := _factorise(exponent.stiffness, caution / shares**2))[0] is None:
            caution *= 4
        factor, pivot = factored
        assert factor is not None
        gradient = slope + 1 / shares
        gradient -= gradient[pivot]
        step = solve_factored(factor, gradient)
        if step @ gradient < 1e-6:
            break
        step[pivot] = -step.sum()
        # Of a ladder of step lengths that stay inside the simplex, take the best.
        lengths = 2.0 ** np.arange(-12, 4)
        limit = 1 / max(-(step / shares).min(), 1e-300)
        lengths = np.append(lengths[lengths < 0.99 * limit], np.multiply([0.5, 0.9, 0.99], limit))
        gains = lengths * (
            step @ (slope - slope[pivot]) - lengths / 2 * (step @ exponent.stiffness @ step)
        )
        gains += np.log1p(np.outer(lengths, step / shares)).sum(axis=1)
        if gains.max() <= 0:
            break
        shares = shares + lengths[gains.argmax()] * step
    return shares


def _factorise(stiffness: Floats, sites: Floats) -> tuple[Floats | None, int]:
    """Cholesky's factor of the precision with its softest part eliminated; and which that is."""
    precision = stiffness + np.diag(sites)
    pivot = int(np.argmin(np.abs(np.diag(stiffness)) + sites))
    precision = eliminate(precision, pivot)
    precision[pivot, pivot] = 1
    return cholesky(precision), pivot
