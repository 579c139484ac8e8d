"""From the model of the amounts to a max-ent density: by likelihood, or by pseudolikelihood."""

from typing import NamedTuple, Self

import numpy as np

from skcompo._density.family.density import Density
from skcompo._density.family.powered import PoweredDensity
from skcompo._density.fitting.correction import fit_and_correct
from skcompo._density.fitting.gaussian import Moments, Network, has_couplings
from skcompo._density.fitting.model import AmountModel, SolverOptions
from skcompo._density.fitting.precision import Penalty, fit_network
from skcompo._density.fitting.pseudolikelihood import (
    choose_reference,
    fit_pseudolikelihood,
    make_regressions,
)
from skcompo._density.fitting.scatter import Scatter, share_scatter
from skcompo._density.fitting.verdict import looks_plausible, reproduces
from skcompo._utils.typing import Floats

# Keeps squares and their inverses within the range of a float.
SMALLEST_MEAN = 1e-60
# A pseudolikelihood that suits its data is all but solved after this many iterations.
_TRIAL_ITERATIONS = 15
# With more parts, a convex direction may lead to a far peak that no search is sure to find.
MOST_PARTS_WITH_PEAKS = 24
# The pseudolikelihood takes rows as exact. It is tried only if no part has more left unknown.
_MOST_UNKNOWN = 0.1


class MaxEntFit(NamedTuple):
    density: PoweredDensity
    method: str | None
    n_iter: int
    converged: bool
    n_too_wide: int = 0  # Directions in which the data spread much further than the density.
    diverging: int | None = None  # A part whose parameters grow without bound.


def by_likelihood(model: AmountModel, options: SolverOptions, seed: int) -> MaxEntFit:
    """The log-concave density with the model's mean and, as far as it can, its covariance."""
    network, power, weights = model.network, model.power, model.level_weights
    membership, block_sd = model.table.membership, 1.0
    network = network.with_sd(power * network.sd)  # In relative units.
    covariance, precision = network.ratio_covariance(weights), network.ratio_precision()
    totals = membership.mean(axis=0)
    if len(totals) > 1:
        # Far below the SD that the parts would give a block's total, so the totals are as if fixed.
        block_sd = float(0.01 * np.median(network.sd) / np.sqrt(len(weights)))
        among_blocks = np.eye(len(totals)) - np.outer(totals, totals) / (totals @ totals)
        covariance = covariance.plus(block_sd**2 * membership @ among_blocks, membership)
        precision = precision.plus(weights / block_sd**2, weights)
    mean = np.maximum(weights @ totals, SMALLEST_MEAN)
    negligible = _negligible_error(len(mean), model.table.n_rows, power)
    fit, density = fit_and_correct(
        mean, covariance, precision, negligible, options.tol, options.max_iter, seed
    )
    powered = PoweredDensity(density, power, membership, block_sd)
    n_too_wide = int(np.sum(fit.overdispersion > 2))
    return MaxEntFit(powered, "likelihood", fit.n_iter, fit.converged, n_too_wide)


def _negligible_error(n_parts: int, n_rows: float, power: float) -> float:
    """The error of log Z, in nats, that is not worth correcting by sampling."""
    too_costly = min(3e-5 * n_parts**2, 0.03)  # Sampling is cheap only with few parts.
    lost_in_noise = min(2 / n_rows, 0.05)  # The data themselves fix a score no better.
    # At small powers the boundaries are far out in the tails, where few rows lie.
    return max(too_costly, lost_in_noise) / power**2


class ExactRows(NamedTuple):
    """What the pseudolikelihood is fitted to."""

    shares: Floats
    weights: Floats  # They sum to 1.
    scatter: Scatter
    reference: int

    @classmethod
    def of(cls, shares: Floats, weights: Floats, reference: int | None = None) -> Self:
        scatter = share_scatter(shares, weights)
        if reference is None:
            reference = choose_reference(shares, weights, scatter)
        return cls(shares, weights, scatter, reference)


def by_pseudolikelihood(
    rows: ExactRows,
    alpha: float,
    options: SolverOptions,
    seed: int,
    stand_in: Scatter | None = None,
) -> MaxEntFit:
    """The published estimator. A singular table needs ``stand_in``, from ``model_scatter``."""
    regressions = make_regressions(
        rows.shares, rows.weights, rows.scatter, stand_in, rows.reference
    )
    exponent, n_iter, unconverged = fit_pseudolikelihood(
        regressions, alpha if has_couplings(len(regressions.mean)) else 0.0, *options
    )
    # A zero can get infinite density, which shows as a slope far beyond any that data support.
    steepness = np.abs(exponent.slope * regressions.sd)[unconverged]
    diverging = int(unconverged[steepness.argmax()]) if np.any(steepness > 1e5) else None
    density = PoweredDensity(Density(exponent, seed), 1.0, np.ones((len(regressions.mean), 1)))
    return MaxEntFit(density, "pseudolikelihood", n_iter, not len(unconverged), 0, diverging)


def suits_pseudolikelihood(model: AmountModel) -> bool:
    """Whether this is the paper's setting: power 1, a ridge, one block and nearly exact rows."""
    return (
        model.power == 1
        and model.table.is_plain
        and not model.network.is_sparse
        and model.moments.unknown.max() < _MOST_UNKNOWN
    )


def try_pseudolikelihood(
    rows: ExactRows, alpha: float, options: SolverOptions, seed: int
) -> MaxEntFit | None:
    """The fit of ``by_pseudolikelihood``, if its density has the data's means and spreads."""
    scatter = rows.scatter
    if scatter.is_singular() or scatter.mean.min() < SMALLEST_MEAN:
        return None

    def fit_for(max_iter: int) -> MaxEntFit | None:
        settings = options._replace(max_iter=min(max_iter, options.max_iter))
        fit = by_pseudolikelihood(rows, alpha, settings, seed)
        is_mapped = fit.density.density.concave or len(scatter.mean) <= MOST_PARTS_WITH_PEAKS
        return fit if is_mapped else None

    fit = fit_for(_TRIAL_ITERATIONS)
    if fit and not fit.converged and looks_plausible(fit.density.density, scatter):
        fit = fit_for(options.max_iter)
    return fit if fit and fit.converged and reproduces(fit.density.density, scatter) else None


def network_of(density: PoweredDensity) -> Network:
    """The network that an unpenalised fit to very many draws of the density would give."""
    mean, covariance = density.density.mean_and_covariance()
    covariance = covariance / np.outer(density.power * mean, density.power * mean)
    n_parts = len(mean)
    moments = Moments(covariance, density.membership, 1e6, np.zeros(n_parts), np.ones(n_parts))
    return fit_network(moments, Penalty(0.0, 1e-6), None, 1e-6, 1000)


def model_scatter(model: AmountModel) -> Scatter:
    """The moments of the shares under a model of power 1, in which every part varies."""
    mean = np.maximum(model.level_weights[:, 0], SMALLEST_MEAN)
    covariance = model.network.ratio_covariance(model.level_weights).to_dense()
    # Rounding can take away all the variance of a part that is close to 1.
    covariance.flat[:: len(mean) + 1] = np.maximum(np.diag(covariance), 1e-30)
    return Scatter(mean, covariance * np.outer(mean, mean))
