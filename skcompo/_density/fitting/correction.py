"""Correcting a likelihood fit where expectation propagation is not good enough.

It treats each boundary by itself, and so counts twice the boundaries of parts that reach zero
together. That error lies in a few directions. Along them, the moments that the fit aims for are
moved until the moments of the density, measured by sampling, are the data's.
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
    tol : float
    max_iter : int
    seed : int
    """

    def fit_to(
        aim: Floats, covariance: StructuredMatrix, precision: StructuredMatrix
    ) -> tuple[Boundaries, Density]:
        # The approximation itself is no better than this, so more digits would buy nothing.
        fit = fit_boundaries(covariance.scaled(mean / aim), 100 * tol, max_iter)
        stiffness = fit.stiffness(precision.scaled(aim / mean)).scaled(1 / aim).to_dense()
        return fit, Density(Exponent(aim, fit.slopes / aim, stiffness), seed, fit.sites / aim**2)

    fit, density = fit_to(mean, covariance, precision)
    coordinates = _doubtful_directions(covariance, fit, negligible)
    if not coordinates.size:
        return fit, density
    # In these coordinates the data have mean 0 and covariance I. The loadings lead back to parts.
    loadings, size = covariance.times_by_terms(coordinates).T, len(coordinates)
    aim, log_stretch, damping, before = mean, np.zeros((size, size)), 1.0, np.zeros(size + size**2)
    for _ in range(_MOST_ROUNDS):
        shares, weights, noise = density.weighted_draws(min(200 * size, 8000))
        z = deviations(shares, mean) / mean @ coordinates.T
        offset = weights @ z
        actual = (z - offset).T * weights @ (z - offset)
        rescaled = coordinates * (aim / mean)
        believed = _apply(np.sqrt, fit.covariance.times_by_terms(rescaled) @ rescaled.T)
        shortfall = _apply(np.log, believed @ np.linalg.solve(actual, believed)) / 2 - log_stretch
        errors = np.append(offset, shortfall)
        if np.abs(errors).max() < noise:
            break
        damping, before = damping / 2 if errors @ before < 0 else damping, errors
        step = -damping * mean * (loadings @ offset)
        aim = aim + step / max(1, -2 * (step / aim).min())
        log_stretch += damping * shortfall
        fit, density = fit_to(
            aim,
            covariance.plus(loadings @ _apply(np.expm1, 2 * log_stretch), loadings),
            precision.plus(coordinates.T @ _apply(np.expm1, -2 * log_stretch), coordinates.T),
        )
    return fit._replace(converged=fit.converged and np.abs(errors).max() < 0.1), density


def _doubtful_directions(
    covariance: StructuredMatrix, fit: Boundaries, negligible: float
) -> Floats:
    """Linear combinations, one to a row, along which overlapping boundaries lie."""
    skewed = np.flatnonzero(fit.skews)
    believed, skews = fit.covariance.to_dense()[np.ix_(skewed, skewed)], fit.skews[skewed]
    sd = np.sqrt(np.diag(believed))
    correlations = np.abs(believed) / np.outer(sd, sd)
    # How much each part's boundary overlaps the others', in nats of log Z.
    overlaps = np.maximum(skews * (correlations**2 * correlations @ skews - skews) / 12, 0)
    if overlaps.sum() < negligible:
        return np.zeros((0, len(covariance)))
    scale = np.sqrt(overlaps / covariance.diag[skewed])
    scaled = covariance.to_dense()[np.ix_(skewed, skewed)] * np.outer(scale, scale)
    values, vectors = eigh(scaled, subset_by_value=(negligible, np.inf))
    coordinates = np.zeros((len(values), len(covariance)))
    coordinates[:, skewed] = (vectors * scale[:, None] / np.sqrt(values)).T
    return coordinates[-_MOST_DIRECTIONS:]


def _apply(function: Callable[[Floats], Floats], symmetric: Floats) -> Floats:
    values, vectors = np.linalg.eigh(symmetric)
    return vectors * function(values) @ vectors.T
