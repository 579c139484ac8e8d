"""The E-step: the posterior of each row's amounts, by expectation propagation.

An entry's log amount is ``offset + log(1 + power * x) / power``, or ``offset + x`` at power 0. The
offset holds the row's level and the part's typical log amount, so x is a deviation about 0. The
prior on x is Gaussian, and flat along each block's level, which is never observed.

Each entry's likelihood is approximated by a Gaussian factor, its *site*. The prior and all other
sites together give the entry's *cavity* distribution. A round of propagation sets each site so
that cavity x site has the mean and variance of cavity x likelihood.

References
----------
Minka (2001). Expectation propagation for approximate Bayesian inference. UAI 17:362.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, softmax

from skcompo._density.family.kernels import interval_moments
from skcompo._density.family.linalg import add_to_diagonal, invert_positive
from skcompo._density.family.structured import StructuredMatrix
from skcompo._density.observation.entries import BELOW, EXACT, MISSING, Entries
from skcompo._density.observation.poisson import poisson_moments
from skcompo._utils.typing import Floats

# An exact entry is one whose site is this many times as precise as its cavity.
_EXACT_PRECISION = 1e14
# No site is flatter than this fraction of its cavity, so that every matrix stays invertible.
_WEAKEST_SITE = 1e-6
# Of a log amount. Only first guesses use it.
TYPICAL_VARIANCE = 2.0
# A bound of infinity is replaced by one this many SDs away.
_FAR = 40.0
# The prior is linearised about the present level. One round may rescale a row by this much at most.
_LARGEST_RESCALING = 0.3
# In parts. Added to a block's size in the proximal term, so that a small block's level is held too.
_EXTRA_LEVEL_STIFFNESS = 20
# An entry whose variance would grow by more than this factor keeps this share of its old site.
_OVERSHOOT, _KEPT_AFTER_OVERSHOOT = 4, 0.25
# Up to this many parts, NumPy's loop over a stack of matrices beats one LAPACK call for each.
_SMALL_MATRIX = 24


def box_cox(logs: Floats, power: float) -> Floats:
    """From log amounts to deviations."""
    return np.expm1(power * logs) / power if power else logs


def inverse_box_cox(deviations: Floats, power: float) -> Floats:
    # Rounding can carry an amount that is all but 0 below it.
    return np.log1p(np.maximum(power * deviations, 1e-16 - 1)) / power if power else deviations


def level_weights(typical_logs: Floats, power: float, membership: Floats) -> Floats:
    """The weights, of shape (n_parts, n_blocks), with which a closed row's deviations average 0."""
    return softmax(np.where(membership > 0, power * typical_logs[:, None], -np.inf), axis=0)


@dataclass(frozen=True)
class Prior:
    """The density ``exp(slope · x - x' precision x / 2)`` of the deviations of a closed row.

    Attributes
    ----------
    power : float
    membership, level_weights : ndarray of shape (n_parts, n_blocks)
        A closed row has ``x @ level_weights == 0``.
    precision : StructuredMatrix
        Positive semidefinite, with ``precision @ membership == 0``.
    slope : ndarray of shape (n_parts,)
    convex : ndarray of shape (n_parts, k), optional
        For a density with several peaks, the exponent also has the term ``|x @ convex|² / 2``.
    trace_deficit : float
        ``n_parts - tr(precision @ sample correlation)``, which is 0 without a penalty.
    """

    power: float
    membership: Floats
    level_weights: Floats
    precision: StructuredMatrix
    slope: Floats
    convex: Floats | None = None
    trace_deficit: float = 0.0

    @cached_property
    def level_stiffness(self) -> Floats:
        """A proximal term on each block's level, which keeps rows of few counts from drifting.

        It is centred anew in every round, so it slows the level without biasing it.
        """
        return self.power**2 * (self.membership.sum(axis=0) + _EXTRA_LEVEL_STIFFNESS)

    @cached_property
    def curvature(self) -> StructuredMatrix:
        """The precision with that proximal term."""
        if not self.power:
            return self.precision
        return self.precision.plus(self.level_weights * self.level_stiffness, self.level_weights)

    def gradient(self, x: Floats) -> Floats:
        gradient = self.slope - self.precision.times(x)
        return gradient if self.convex is None else gradient + x @ self.convex @ self.convex.T


@dataclass(frozen=True)
class Posterior:
    """The approximate posterior of some rows. Every array has the shape (n_rows, n_parts).

    A site is ``exp(site_slope d - site_precision d² / 2)``, where d is x less its mean.
    """

    entries: Entries
    power: float
    offsets: Floats
    means: Floats
    variances: Floats
    site_precisions: Floats
    site_slopes: Floats

    @classmethod
    def guess(
        cls,
        entries: Entries,
        typical_logs: Floats,
        power: float,
        level_weights: Floats,
        membership: Floats,
    ) -> Self:
        """Closed rows near their posterior modes, with Laplace's approximation for each site.

        An amount below its limit stands in as a count of 0, in units of that limit.
        """
        kinds, is_exact = entries.kinds, entries.kinds == EXACT
        found, seen = entries.values * entries.detected(), kinds != MISSING
        expected = softmax(typical_logs, axis=1) * seen @ membership + 1e-300
        levels = np.log(found @ membership / expected) @ membership.T
        offsets = log_softmax(typical_logs, axis=1) + levels
        # A count of y raises a mean by y prior variances at most.
        highest = np.where(is_exact, np.inf, TYPICAL_VARIANCE * found)
        at_face_value = (entries.rough_logs() - offsets) * seen
        means = np.minimum(at_face_value, highest)
        rates = np.exp(offsets + means) / np.where(kinds == BELOW, entries.values, 1) * seen
        least = found / (1 + at_face_value - means)  # So that no site peaks beyond the face value.
        sites = np.where(is_exact, _EXACT_PRECISION, np.maximum(rates, least) + 1e-3)
        guess = cls(
            entries, 0.0, offsets, means, 1 / (1 + sites), sites, (found - rates) * ~is_exact
        )
        return guess.with_power(power).closed(level_weights, membership)

    @classmethod
    def concatenate(cls, posteriors: list[Self]) -> Self:
        arrays = [(each.entries.kinds, each.entries.values, *each._arrays()) for each in posteriors]
        kinds, values, *rest = map(np.concatenate, zip(*arrays, strict=True))
        return cls(Entries(kinds, values), posteriors[0].power, *rest)

    def take(self, rows: Any) -> Self:
        return type(self)(self.entries.take(rows), self.power, *(a[rows] for a in self._arrays()))

    def _arrays(self) -> tuple[Floats, ...]:
        return self.offsets, self.means, self.variances, self.site_precisions, self.site_slopes

    def log_amounts(self) -> Floats:
        """At the posterior means, in the unit of ``entries.values``."""
        return self.offsets + inverse_box_cox(self.means, self.power)

    def add_to_offsets(self, logs: Floats) -> Self:
        """The same posterior of the amounts, as deviations from other offsets."""
        if not self.power:
            return replace(self, offsets=self.offsets + logs, means=self.means - logs)
        change = np.expm1(-self.power * logs)
        stretch = 1 + change
        means = self.means * stretch + change / self.power
        return self._stretched(means, stretch, offsets=self.offsets + logs)

    def closed(self, level_weights: Floats, membership: Floats) -> Self:
        """With each block's level moved into the offsets."""
        levels = inverse_box_cox(self.means @ level_weights, self.power)
        return self.add_to_offsets(levels if levels.shape[1] == 1 else levels @ membership.T)

    def expanded_at(self, means: Floats) -> Self:
        """The same sites, written about other means."""
        slopes = self.site_slopes - self.site_precisions * (means - self.means)
        return replace(self, means=means, site_slopes=slopes)

    def with_power(self, power: float) -> Self:
        """Roughly the same posterior of the amounts, as deviations under another power."""
        if power == self.power:
            return self
        logs = inverse_box_cox(self.means, self.power)
        stretch = np.exp((power - self.power) * logs)
        return self._stretched(box_cox(logs, power), stretch, power=power)

    def _stretched(self, means: Floats, stretch: Floats, **changes: Any) -> Self:
        square = stretch * stretch
        return replace(
            self,
            means=means,
            variances=self.variances * square,
            site_precisions=self.site_precisions / square,
            site_slopes=self.site_slopes / stretch,
            **changes,
        )


class Cavities(NamedTuple):
    """The precision of each entry's cavity, for one row of sites or for a stack of them."""

    precisions: Floats
    # The log volume of the joint posterior, less the log volumes of its margins.
    log_volume_ratio: Floats
    # For a stack, each row's posterior covariance: shape (n_rows, n_parts, n_parts).
    covariances: Floats | None = None


def shared_cavities(prior: Prior, site_precisions: Floats) -> tuple[Cavities, StructuredMatrix]:
    """The cavities and the posterior covariance, given one row of sites."""
    covariance, log_det = prior.curvature.inverse(site_precisions)
    from_prior = prior.curvature.diag_of_product(covariance)
    return _cavities(prior, site_precisions, from_prior / covariance.diag, log_det), covariance


def own_cavities(prior: Prior, site_precisions: Floats) -> Cavities:
    """The cavities of each row, given sites of shape (n_rows, n_parts)."""
    curvature, n_parts = prior.curvature.dense, len(prior.slope)
    if n_parts > _SMALL_MATRIX:
        inverses = [invert_positive(add_to_diagonal(curvature, row)) for row in site_precisions]
        covariance, log_det = map(np.array, zip(*inverses, strict=True))
    else:
        # In standard units, because pivoting would lose the small entries beside exact ones.
        diagonal = np.diag(curvature) + site_precisions
        scales = diagonal[:, :, None] ** -0.5 * diagonal[:, None, :] ** -0.5
        scaled = curvature * scales
        scaled[:, np.arange(n_parts), np.arange(n_parts)] = 1
        covariance = np.linalg.inv(scaled) * scales
        log_det = np.linalg.slogdet(scaled)[1] + np.log(diagonal).sum(axis=1)
    precisions = np.vecdot(curvature, covariance) / np.einsum("...ii->...i", covariance)
    return _cavities(prior, site_precisions, precisions, log_det)._replace(covariances=covariance)


def _cavities(
    prior: Prior, site_precisions: Floats, precisions: Floats, log_det: Floats | float
) -> Cavities:
    """``precisions`` is ``diag(curvature @ covariance) / diag(covariance)``.

    That equals ``1 / variance - site``, but does not cancel for a precise entry.
    """
    # Where the density is flat, only the boundary of the simplex holds a part in.
    precisions = np.maximum(precisions, 1e-3 * prior.power**2 + 1e-12)
    log_volume_ratio = (np.log(precisions + site_precisions).sum(axis=-1) - log_det) / 2
    return Cavities(precisions, log_volume_ratio)


def typical_sites(variances: Floats, cavity_precisions: Floats) -> Floats:
    """The site precisions that give these mean variances, for rows that share their cavities."""
    return np.maximum(1 / variances - cavity_precisions, _WEAKEST_SITE * cavity_precisions)


class Round(NamedTuple):
    """What one round of propagation gives."""

    posterior: Posterior
    # The two below have shape (n_rows, n_parts), and are what the evidence is computed from.
    origins: Floats  # The means under the previous sites.
    log_integrals: Floats  # Of likelihood x cavity, with the cavity scaled to 1 at the origin.


def propagate(
    posterior: Posterior, prior: Prior, cavities: Cavities, n_steps: int, damping: float = 0.0
) -> Round:
    """Update every site once.

    Parameters
    ----------
    posterior : Posterior
        Of closed rows.
    prior : Prior
    cavities : Cavities
    n_steps : int
        Conjugate-gradient steps towards the means that the prior and the old sites imply.
        Cavities that come with each row's covariance need none.
    damping : float
        The share of each old site that is kept.
    """
    power, weights, x = prior.power, prior.level_weights, posterior.means
    slopes = prior.gradient(x)
    level_curvature: Floats | float = 0.0
    if power:
        level_gradient = _level_gradient(posterior, prior, cavities.precisions, slopes)
        slopes += power * level_gradient @ weights.T
        # That gradient fades as the level moves, which matters for a part that dominates its block.
        level_curvature = 3 * power**2 * np.abs(level_gradient) @ (weights**2).T
    step, change = step_to_joint_means(posterior, prior, cavities, slopes, n_steps)
    if power:
        rescaling = power * np.abs(step @ weights).max(axis=1, keepdims=True)
        length = _LARGEST_RESCALING / np.maximum(rescaling, _LARGEST_RESCALING)
        step, change = step * length, change * length
    origins, slopes = x + step, slopes - change
    precisions = np.add(cavities.precisions, level_curvature, out=np.empty_like(x))
    # What the solver left undone would move a mean by the cavity's variance, which includes the
    # level's. Under a narrow prior that overshoots, so it is scaled down to a Jacobi step.
    sites = posterior.site_precisions
    undone = slopes + posterior.site_slopes - sites * step
    diagonal = prior.curvature.diag
    slopes -= undone * np.maximum(diagonal - precisions, 0) / (diagonal + sites)

    log_integrals, means, variances = _tilted_moments(posterior, prior, origins, slopes, precisions)
    # Against a flat cavity, an entry can overshoot.
    before = precisions + posterior.site_precisions
    overshoots = variances * before > _OVERSHOOT
    if damping or overshoots.any():
        kept = np.maximum(damping, _KEPT_AFTER_OVERSHOOT * overshoots) * before
        kept *= posterior.entries.kinds != EXACT
        variances = 1 / (kept + (1 - kept / before) / variances)
        means += (origins - means) * kept * variances
    site_precisions = typical_sites(variances, precisions)
    site_slopes = precisions * (means - origins) - slopes
    if power:
        log_integrals += np.log1p(level_curvature / (cavities.precisions + site_precisions)) / 2
    updated = replace(
        posterior,
        means=means,
        variances=variances,
        site_precisions=site_precisions,
        site_slopes=site_slopes,
    )
    return Round(updated, origins, log_integrals)


def step_to_joint_means(
    posterior: Posterior, prior: Prior, cavities: Cavities, slopes: Floats, n_steps: int
) -> tuple[Floats, Floats]:
    """As ``solve``, towards the means of prior x sites. ``slopes`` is the prior's gradient."""
    right = slopes + posterior.site_slopes
    if cavities.covariances is None:
        return solve(prior, posterior.site_precisions, right, n_steps)
    step = np.vecdot(cavities.covariances, right[:, None])
    return step, prior.curvature.times(step)


def _level_gradient(
    posterior: Posterior, prior: Prior, cavities: Floats, gradient: Floats
) -> Floats:
    """Of the expected log prior in ``power * level``: shape (n_rows, n_blocks).

    Closing divides a row's deviations by ``1 + power * level``, so the prior depends on the level
    through the exponent, whose ``gradient`` in x is given, and through the Jacobian.
    """
    informed = posterior.site_precisions / (cavities + posterior.site_precisions)
    of_penalty = prior.trace_deficit / len(prior.slope)
    return -(posterior.means * gradient + informed - of_penalty) @ prior.membership


def solve(
    prior: Prior, site_precisions: Floats, right: Floats, n_steps: int
) -> tuple[Floats, Floats]:
    """Solve ``(prior.curvature + diag(sites)) d = right`` for every row at once.

    It takes a fixed number of conjugate-gradient steps, preconditioned by the diagonal. The
    arrays have shape (n_rows, n_parts). Returns d and ``d @ prior.curvature``.
    """
    preconditioner = 1 / (prior.curvature.diag + site_precisions)
    solution, product, residual = np.zeros_like(right), np.zeros_like(right), right.copy()
    direction, size = np.zeros_like(right), np.full((len(right), 1), np.inf)
    for _ in range(n_steps):
        scaled = preconditioner * residual
        size, previous = np.vecdot(residual, scaled)[:, None] + 1e-200, size
        direction *= size / previous
        direction += scaled
        from_prior = prior.curvature.times(direction)
        image = site_precisions * direction
        image += from_prior
        length = size / (np.vecdot(direction, image)[:, None] + 1e-200)
        solution += length * direction
        product += length * from_prior
        residual -= length * image
    return solution, product


def _tilted_moments(
    posterior: Posterior, prior: Prior, origins: Floats, slopes: Floats, precisions: Floats
) -> Floats:
    """The log integral, mean and variance of cavity x likelihood: shape (3, n_rows, n_parts).

    An entry's cavity is ``exp(slope d - precision d² / 2)``, where d is x less its origin.
    """
    entries, power, shape = posterior.entries, posterior.power, origins.shape
    offsets, origins, slopes, precisions = (
        array.ravel() for array in (posterior.offsets, origins, slopes, precisions)
    )
    at = entries.counted
    arguments = entries.values.ravel()[at], offsets[at], origins[at], slopes[at], precisions[at]
    if isinstance(at, slice):
        return poisson_moments(*arguments, power).reshape(3, *shape)
    exact = np.zeros_like(origins), posterior.means.ravel(), 1 / (_EXACT_PRECISION * precisions)
    moments = np.array(exact)
    if len(at):
        moments[:, at] = poisson_moments(*arguments, power)
    if len(at := entries.bounded):
        origin, slope, precision = origins[at], slopes[at], precisions[at]
        high = box_cox(entries.log_limits - offsets[at], power) - origin
        if power:  # A share lies between 0 and 1.
            whole = 1 / (power * prior.level_weights.sum(axis=1)[at % shape[1]])
            low, high = -1 / power - origin, np.minimum(high, whole - origin)
        else:
            mode, far = slope / precision, _FAR / np.sqrt(precision)
            low, high = np.minimum(high, mode) - far, np.minimum(high, mode + far)
        truncated = interval_moments(slope, -precision / 2, low, high)
        moments[:, at] = truncated.log_integral, origin + truncated.mean, truncated.variance
    return moments.reshape(3, *shape)
