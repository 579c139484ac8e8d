"""Partial correlations that are free of the penalty's shrinkage, with their standard errors.

This is the debiased graphical lasso, for noisy entries. A sparse fit gives each part a residual
from its regression on the others. If the fit has a pair's partial correlation right, the product of
the two residuals has a known mean. The observed mean's excess over that, divided by the information
about the pair, is one Newton step towards the unpenalised estimate:

    step = (mean(r_i r_j) - E[r_i r_j]) / mean(I_i I_j)

Here r is a row's residual and I its information, which is 1 for an exact entry and 0 for a gap.

References
----------
Janková and van de Geer (2015). Confidence intervals for high-dimensional inverse covariance
estimation. Electron J Stat 9:1205.

Zou and Li (2008). One-step sparse estimates in nonconcave penalized likelihood models. Ann Stat
36:1509.
"""

from typing import NamedTuple

import numpy as np

from skcompo._density.fitting.em import fit_model
from skcompo._density.fitting.model import AmountModel, SolverOptions
from skcompo._density.fitting.precision import Penalty
from skcompo._density.fitting.start import start_model
from skcompo._density.observation.entries import ObservedTable
from skcompo._density.observation.posterior import Posterior, Prior, shared_cavities, typical_sites
from skcompo._density.observation.row_groups import similar_rows
from skcompo._utils.typing import Floats, Integers

# The first lasso keeps the pairs that are this many standard errors from 0. In the refits a pair's
# penalty falls linearly with its partial correlation, and vanishes at twice that threshold.
_FIRST_THRESHOLD = 2.5
# The solver needs a positive penalty on every pair.
_LEAST_PAIR_WEIGHT = 0.01
# The sandwich estimate of a variance is noisy. It may not fall below this share of the model's.
_LEAST_VARIANCE = 0.9
# Residuals are scaled to their expected variance once they hold this many rows' information.
_ROWS_TO_RESCALE = 4.0


def fit_unshrunk(table: ObservedTable, power: float, options: SolverOptions) -> AmountModel:
    """A sparse model whose clear edges are not shrunk: a lasso, refitted with no penalty there."""
    lasso = _FIRST_THRESHOLD / np.sqrt(table.n_rows)
    model = start_model(table, power, options, for_lasso=True)
    penalty = Penalty(lasso, 0.0)
    for _ in range(2):
        model = fit_model(model, penalty, options, polish=False)
        sizes = np.abs(model.network.partial_correlations()) / (2 * lasso)
        penalty = Penalty(lasso, 0.0, np.maximum(1 - sizes, _LEAST_PAIR_WEIGHT))
    return fit_model(model, penalty, options)


class Residuals(NamedTuple):
    """What some rows say about each pair's partial correlation.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_parts)
        Each part's residual given the others, with a variance of about ``information``.
    information : ndarray of shape (n_rows, n_parts)
        How much each row reveals of that residual, from 0 to 1.
    expected : ndarray of shape (n_parts, n_parts)
        The mean product of two residuals under the model.
    """

    values: Floats
    information: Floats
    expected: Floats


def find_residuals(model: AmountModel, posterior: Posterior, weights: Floats) -> Residuals:
    """The residuals of the rows in ``posterior``, whose ``weights`` have shape (n_rows,).

    They are scaled to the variances that the model expects, so that their products depend on the
    correlations alone.
    """
    network, row_weights = model.network, weights / weights.sum()
    flat = np.zeros(len(network.sd))
    prior = Prior(0.0, network.membership, model.level_weights, network.ratio_precision(), flat)
    precision = prior.precision.dense
    unit = network.residual_sd()
    expected, information = precision.copy(), np.empty_like(posterior.means)
    for rows in similar_rows(posterior.entries, weights):
        variances, cavities = (
            np.average(posterior.variances[rows], 0, weights[rows]),
            np.diag(precision),
        )
        if not posterior.entries.are_exact:
            for _ in range(3):
                found, covariance = shared_cavities(prior, typical_sites(variances, cavities))
                cavities = found.precisions
            scale = np.sqrt(row_weights[rows].sum() * variances / covariance.diag)
            expected -= precision @ covariance.scaled(scale).dense @ precision
        information[rows] = (
            cavities * unit**2 * np.clip(1 - cavities * posterior.variances[rows], 1e-4, 1)
        )
    values, expected = posterior.means @ precision * unit, expected * np.outer(unit, unit)
    values -= row_weights @ values
    variances = row_weights @ information
    scale = np.sqrt(variances / np.maximum(np.diag(expected), variances / 2))
    expected *= np.outer(scale, scale)
    values *= rescaling(row_weights @ values**2, variances, weights.sum())
    return Residuals(values, information, expected)


def rescaling(mean_squares: Floats, variances: Floats, n_rows: Floats | float) -> Floats:
    """The factors that bring the residuals' ``mean_squares`` to their expected ``variances``."""
    # A pseudo-count on both sides keeps the factor near 1 for a part with little information.
    pseudo_count = _ROWS_TO_RESCALE / n_rows * (1 - np.minimum(variances, 1))
    return np.sqrt((variances + pseudo_count) / np.maximum(mean_squares + pseudo_count, 1e-12))


class EdgeEstimates(NamedTuple):
    """Each pair's partial correlation. Arrays have shape (n_pairs,), in ``triu_indices`` order.

    Attributes
    ----------
    fisher, errors : ndarray
        Fisher's transform of the correlation as counting noise has attenuated it, and its standard
        error. On this scale the estimate is close to normal.
    degrees_of_freedom : float
    attenuation : ndarray
        The factor by which noise shrinks the correlation: 1 for exact rows and many parts.
    fitted : ndarray
        The partial correlations of the sparse model.
    to_couplings : ndarray
        The factors that turn partial correlations into couplings.
    """

    fisher: Floats
    errors: Floats
    degrees_of_freedom: float
    attenuation: Floats
    fitted: Floats
    to_couplings: Floats

    def to_correlations(self, fisher: Floats) -> Floats:
        """Undo Fisher's transform and the attenuation, for estimates or the ends of intervals."""
        return np.clip(np.tanh(fisher) / self.attenuation, -1, 1)

    def correlations(self) -> Floats:
        """The point estimates: debiased values, shrunk towards ``fitted`` where they are noisy.

        A standard error of 0.5 gives the two equal weight.
        """
        weight = 1 / (1 + (2 * self.errors / self.attenuation) ** 2)
        return self.fitted + weight * (self.to_correlations(self.fisher) - self.fitted)


def estimate_edges(model: AmountModel, units: Integers) -> EdgeEstimates:
    """From a model of ``fit_unshrunk``. ``units`` numbers each row's independent unit from 0."""
    table, row_weights = model.table, model.table.row_weights
    residuals, information, expected = find_residuals(model, model.posterior(), table.weights)
    first, second = pairs = np.triu_indices(table.n_parts, k=1)
    products = residuals.T * row_weights @ residuals
    pair_information = (information.T * row_weights @ information)[pairs]
    variances = row_weights @ information
    spread = np.sqrt(variances[first] * variances[second])
    attenuation = np.minimum(pair_information / spread, 1 - 1e-9)
    fitted = model.network.partial_correlations()[pairs]
    step = (products - expected)[pairs] / pair_information
    attenuated = attenuation * fitted
    fisher = np.arctanh(attenuated) + attenuation * step / (1 - attenuated**2)

    n_units, n_free = units.max() + 1, max(table.n_rows - table.design.shape[1] - 2, 1)
    observed = _variance_of_mean_product(residuals, row_weights, units, products)[pairs]
    # For normal residuals, this turns the variance of a product into that of Fisher's transform.
    observed /= 1 + (products[pairs] / spread) ** 2
    observed *= table.n_rows / n_free * (n_units / (n_units - 1) if n_units < len(units) else 1)
    errors = (
        np.sqrt(np.maximum(observed, _LEAST_VARIANCE * pair_information / n_free))
        * attenuation
        / pair_information
    )
    roots = np.sqrt(model.network.precision.diag)
    return EdgeEstimates(
        fisher, errors, min(n_units - 1, n_free), attenuation, fitted, roots[first] * roots[second]
    )


def _variance_of_mean_product(
    residuals: Floats, row_weights: Floats, units: Integers, mean: Floats
) -> Floats:
    """The variance of each pair's ``mean`` product of residuals, of shape (n_parts, n_parts).

    It is the sandwich estimate, in which the rows of a unit may be correlated.
    """
    if units.max() + 1 == len(units):
        squares = residuals**2 * row_weights[:, None]
        return squares.T @ squares - mean**2 * (row_weights @ row_weights)
    variance, order = np.zeros_like(mean), np.argsort(units, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(units[order])) + 1):
        variance += (
            residuals[rows].T * row_weights[rows] @ residuals[rows] - row_weights[rows].sum() * mean
        ) ** 2
    return variance
