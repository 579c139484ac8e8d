"""Maximum likelihood among log-concave max-ent densities, by expectation propagation.

Each boundary ``s_i >= 0`` acts like a Gaussian factor, its site. The sites supply part of the
precision that the data show, and the exponent supplies the rest. In a direction where the sites
alone exceed it, the exponent is flat and the density is narrower than the data.

Everything here is in relative units: a part's deviation from its mean, divided by that mean.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, eigsh

from skcompo._density.family.kernels import interval_moments
from skcompo._density.family.linalg import add_to_diagonal, cholesky, extrapolate
from skcompo._density.family.structured import StructuredMatrix
from skcompo._utils.typing import Floats

# Above this cavity precision, the boundary is more than 6 SDs away and has no effect.
_INACTIVE = 36.0
# With fewer parts than this for each eigenvector, Lanczos iteration is the slower way.
_PARTS_FOR_EACH_LANCZOS_VECTOR = 40


class Boundaries(NamedTuple):
    """The result of ``fit_boundaries``, in relative units. Vectors have shape (n_parts,)."""

    sites: Floats  # The precision that each boundary supplies.
    slopes: Floats  # Of the exponent at the mean, which offset the push of the boundaries.
    flat: Floats  # Shape (n_parts, k). In these directions the sites exceed the precision.
    overdispersion: Floats  # Shape (k,). There, the data's variance over the density's.
    covariance: StructuredMatrix  # The density's, as expectation propagation approximates it.
    skews: Floats  # The skewness of each part's tilted distribution.
    log_mass_ratio: float  # The log of the density's normalising constant over the Gaussian's.
    n_iter: int
    converged: bool

    def stiffness(self, precision: StructuredMatrix, unit: float = 1.0) -> StructuredMatrix:
        """The exponent's stiffness: the data's ``precision`` less the sites, but 0 where flat.

        ``precision`` and the result are for a variable x whose relative deviation is ``unit * x``.
        """
        flat = unit * self.flat
        return precision.plus_diagonal(-(unit**2) * self.sites).plus(flat, flat)


def fit_boundaries(
    covariance: StructuredMatrix, tol: float, max_iter: int, start: Floats | None = None
) -> Boundaries:
    """Find the density that has mean 0 and, as far as it can, this covariance.

    Parameters
    ----------
    covariance : StructuredMatrix of shape (n_parts, n_parts)
        Singular, because the shares have a constant sum.
    tol : float
        For the sites, relative to each part's precision.
    max_iter : int
    start : ndarray of shape (n_parts,), optional
        The sites of a similar problem.
    """
    sites = (covariance.diag > 1).astype(float) if start is None else start
    steps, converged = _DampedSteps(), False
    for n_iter in range(1, max_iter + 1):
        overdispersion, flat = _flat_directions(covariance, sites)
        # In the flat directions, the density's covariance is below the data's by ``lost @ lost.T``.
        lost = covariance.times_by_terms(flat.T).T / np.sqrt(overdispersion)
        variances = np.maximum(covariance.diag - np.vecdot(lost, lost), 1e-30)
        slopes, wanted, skews, log_masses = _match_means(np.maximum(1 / variances - sites, 0))
        converged = bool(np.abs((wanted - sites) * variances).max() <= tol)
        if converged or n_iter == max_iter:
            break
        sites = steps.next(sites, wanted - sites, variances)
    ep_covariance = covariance.plus(lost, -lost)
    ratio = float(log_masses.sum() - np.log(overdispersion).sum() / 2)
    return Boundaries(
        sites, slopes, flat, overdispersion, ep_covariance, skews, ratio, n_iter, converged
    )


def _flat_directions(covariance: StructuredMatrix, sites: Floats) -> tuple[Floats, Floats]:
    """``Boundaries.overdispersion`` and ``Boundaries.flat``.

    They come from the eigenvalues above 1 of the covariance, scaled by the roots of the sites.
    """
    roots = np.sqrt(sites)
    values, vectors = _by_lanczos(covariance, roots) or _by_full_reduction(covariance, roots)
    return values, vectors * roots[:, None] * np.sqrt(1 - 1 / values)


def _by_lanczos(covariance: StructuredMatrix, roots: Floats) -> tuple[Floats, Floats] | None:
    """The eigenpairs above 1 of the scaled covariance, or None if too many for Lanczos's method."""
    n_wanted = 8
    while n_wanted * _PARTS_FOR_EACH_LANCZOS_VECTOR <= np.count_nonzero(roots):
        scaled = LinearOperator(
            (len(roots), len(roots)),
            lambda x: roots * covariance.times_by_terms(roots * x),
            dtype=float,
        )
        # This start does not depend on the order of the parts.
        values, vectors = eigsh(scaled, n_wanted, which="LA", v0=roots, tol=1e-4)
        if values.min() <= 1:
            return values[values > 1], vectors[:, values > 1]
        n_wanted *= 3
    return None


def _by_full_reduction(covariance: StructuredMatrix, roots: Floats) -> tuple[Floats, Floats]:
    """The eigenpairs above 1 of the scaled covariance, by a dense eigendecomposition."""
    active = np.flatnonzero(roots)
    scaled = covariance.dense[np.ix_(active, active)]
    scaled *= roots[active]
    scaled *= roots[active, None]
    # Gershgorin's bound and Cholesky's test rule out an eigenvalue above 1 without finding it.
    bound = np.abs(scaled).sum(axis=1).max(initial=0)
    if bound < 1 or cholesky(add_to_diagonal(-scaled, 1)) is not None:
        return np.ones(0), np.zeros((len(roots), 0))
    values, of_active = eigh(scaled, subset_by_value=(1, np.inf), check_finite=False)
    vectors = np.zeros((len(roots), len(values)))
    vectors[active] = of_active
    return values, vectors


def _match_means(cavities: Floats) -> Floats:
    """Find the slopes that give ``exp(slope x - cavity x² / 2)`` on ``x >= -1`` a mean of 0.

    The result has four rows: the slopes; the precision that the boundary adds; the skewness; and
    the log integral, less that of a Gaussian with the same variance.
    """
    results, active = np.zeros((4, len(cavities))), cavities < _INACTIVE
    if not active.any():
        return results
    cavity = cavities[active]
    # Newton's method, from a guess that is exact at a cavity of 0 and tends to 0 for a large one.
    slope = -np.exp(-cavity / 2) / np.sqrt(1 + 2 * cavity)
    for _ in range(30):
        moments = interval_moments(slope, -cavity / 2, -1.0, 40.0)
        slope -= moments.mean / moments.variance
        if np.abs(moments.mean).max() < 1e-10:
            break
    results[:, active] = (
        slope,
        np.maximum(1 / moments.variance - cavity, 0),
        moments.third / moments.variance**1.5,
        moments.log_integral - np.log(2 * np.pi * moments.variance) / 2,
    )
    return results


class _DampedSteps:
    """Damped steps, with Anderson extrapolation for as long as the changes keep shrinking."""

    def __init__(self) -> None:
        self.damping = 0.7
        self.history: deque[tuple[Floats, Floats]] = deque(maxlen=4)

    def next(self, sites: Floats, change: Floats, variances: Floats) -> Floats:
        if self.history:
            now, before = change * variances, self.history[-1][1] * variances
            if now @ now > before @ before:
                self.history.clear()
                # Correlated parts overshoot together, which shows as a change of direction.
                self.damping = (
                    self.damping / 2 if now @ before < 0 else min(1.2 * self.damping, 0.7)
                )
        self.history.append((sites + self.damping * change, change))
        points, changes = np.array(self.history).swapaxes(0, 1)
        # With a smaller ridge, rounding errors would be amplified to the size of the tolerance.
        return np.maximum(extrapolate(points, changes * variances, caution=1e-6), 0)
