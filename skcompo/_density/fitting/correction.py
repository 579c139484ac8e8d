"""Correcting a likelihood fit where expectation propagation (EP) is not accurate enough.

EP treats each boundary by itself, and so double-counts the boundaries of parts that reach zero
together. That error is confined to a few directions. Along them, the target moments of the fit are
adjusted until the density's true moments, measured by sampling, equal the data's.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from skcompo._density.family.density import Density
from skcompo._density.family.exponent import Exponent, deviations
from skcompo._density.family.structured import StructuredMatrix
from skcompo._density.fitting.likelihood import Boundaries, fit_boundaries
from skcompo._utils.typing import Floats

_MOST_DIRECTIONS = 60
_MOST_ROUNDS = 15
# The correction has not converged if a mean (in SDs) or a log SD is still off by this much.
_LARGEST_FINAL_ERROR = 0.1


def fit_and_correct(
    mean: Floats,
    covariance: StructuredMatrix,
    precision: StructuredMatrix,
    negligible: float,
    tol: float,
    max_iter: int,
    seed: int,
) -> tuple[Boundaries, Density]:
    """The log-concave density with this mean and, as far as it can, this covariance.

    Parameters
    ----------
    mean : ndarray of shape (n_parts,)
    covariance, precision : StructuredMatrix of shape (n_parts, n_parts)
        Of ``shares / mean``. Each is the other's inverse among rows that sum to 1.
    negligible : float
        An error of this many nats in log Z is left alone.
    tol, max_iter
        For ``fit_boundaries``, which is given 100 times this tolerance.
    seed : int
        For the density's Monte Carlo estimates.

    Returns
    -------
    boundaries : Boundaries
        Of the last fit. It counts as converged only if the correction has converged too.
    density : Density
    """

    def fit_to(
        target: Floats, covariance: StructuredMatrix, precision: StructuredMatrix
    ) -> tuple[Boundaries, Density]:
        # The approximation itself is no better than this, so more digits would buy nothing.
        fit = fit_boundaries(covariance.scaled(mean / target), 100 * tol, max_iter)
        stiffness = fit.stiffness(precision.scaled(target / mean)).scaled(1 / target).to_dense()
        return fit, Density(
            Exponent(target, fit.slopes / target, stiffness), seed, fit.sites / target**2
        )

    fit, density = fit_to(mean, covariance, precision)
    coordinates = _directions_to_correct(covariance, fit, negligible)
    if not coordinates.size:
        return fit, density
    # In these coordinates the data have mean 0 and covariance I. The loadings lead back to parts.
    loadings, size = covariance.times_by_terms(coordinates).T, len(coordinates)
    # The fit's target has the mean ``target`` and, in these coordinates, the covariance
    # expm(2 * log_stretch). Each round moves both against the errors that sampling shows.
    target, log_stretch = mean, np.zeros((size, size))
    damping, before = 1.0, np.zeros(size + size**2)
    for _ in range(_MOST_ROUNDS):
        shares, weights, noise = density.weighted_draws(min(200 * size, 8000))
        z = deviations(shares, mean) / mean @ coordinates.T
        offset = weights @ z
        actual = (z - offset).T * weights @ (z - offset)
        rescaled = coordinates * (target / mean)
        # The symmetric square root of the covariance that EP gives in these coordinates.
        ep_root = _matrix_function(np.sqrt, fit.covariance.times_by_terms(rescaled) @ rescaled.T)
        shortfall = (
            _matrix_function(np.log, ep_root @ np.linalg.solve(actual, ep_root)) / 2 - log_stretch
        )
        errors = np.append(offset, shortfall)
        if np.abs(errors).max() < noise:
            break
        damping, before = damping / 2 if errors @ before < 0 else damping, errors
        step = -damping * mean * (loadings @ offset)
        target = target + step / max(1, -2 * (step / target).min())
        log_stretch += damping * shortfall
        fit, density = fit_to(
            target,
            covariance.plus(loadings @ _matrix_function(np.expm1, 2 * log_stretch), loadings),
            precision.plus(
                coordinates.T @ _matrix_function(np.expm1, -2 * log_stretch), coordinates.T
            ),
        )
    converged = fit.converged and np.abs(errors).max() < _LARGEST_FINAL_ERROR
    return fit._replace(converged=converged), density


def _directions_to_correct(
    covariance: StructuredMatrix, fit: Boundaries, negligible: float
) -> Floats:
    """The linear combinations of parts in which EP's error exceeds ``negligible`` nats.

    The shape is (n_directions, n_parts). They are orthonormal under ``covariance``.
    """
    skewed = np.flatnonzero(fit.skews)
    ep_covariance, skews = fit.covariance.to_dense()[np.ix_(skewed, skewed)], fit.skews[skewed]
    sd = np.sqrt(np.diag(ep_covariance))
    correlations = np.abs(ep_covariance) / np.outer(sd, sd)
    # Each part's share of EP's leading error in log Z: the third-order term of ``Peak.correction``.
    overlaps = np.maximum(skews * (correlations**2 * correlations @ skews - skews) / 12, 0)
    if overlaps.sum() < negligible:
        return np.zeros((0, len(covariance)))
    scale = np.sqrt(overlaps / covariance.diag[skewed])
    scaled = covariance.to_dense()[np.ix_(skewed, skewed)] * np.outer(scale, scale)
    values, vectors = eigh(scaled, subset_by_value=(negligible, np.inf))
    coordinates = np.zeros((len(values), len(covariance)))
    coordinates[:, skewed] = (vectors * scale[:, None] / np.sqrt(values)).T
    return coordinates[-_MOST_DIRECTIONS:]


def _matrix_function(function: Callable[[Floats], Floats], symmetric: Floats) -> Floats:
    """A function of a symmetric matrix, such as its square root, through its eigenvalues."""
    values, vectors = np.linalg.eigh(symmetric)
    return vectors * function(values) @ vectors.T
