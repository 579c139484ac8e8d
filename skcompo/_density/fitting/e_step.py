"""The E-step over a whole table: propagate in each batch of rows, and add up the results."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from skcompo._density.fitting.acceleration import ScoreProducts
from skcompo._density.fitting.gaussian import Moments
from skcompo._density.fitting.likelihood import Boundaries, fit_boundaries
from skcompo._density.fitting.model import AmountModel, Batch, EMState, anchor_weights
from skcompo._density.observation.blocks import without_levels
from skcompo._density.observation.entries import ObservedTable
from skcompo._density.observation.evidence import log_evidence
from skcompo._density.observation.posterior import (
    Cavities,
    Prior,
    propagate,
    shared_cavities,
    typical_sites,
)
from skcompo._utils.parallel import run_tasks
from skcompo._utils.typing import Floats

# Each E-step starts from the last one's means, so a few conjugate-gradient steps keep up.
_SOLVER_STEPS = 2
# A part whose SD is below this fraction of its mean never comes near the boundary at 0.
_FAR_FROM_BOUNDARY = 0.12


class Expectations(NamedTuple):
    """What the M-step needs. Deviations are measured from the level that ``anchors`` defines."""

    moments: Moments
    regression: Floats  # Of the posterior means on the design: shape (n_columns, n_parts).
    products: ScoreProducts
    anchors: Floats


class _BatchSums(NamedTuple):
    """Sums over a batch's rows, weighted by their shares of the table. x is the posterior means."""

    regression: Floats  # design' x
    scatter: Floats  # x' x
    fourth_moments: Floats  # (x²)' (x²) if a lasso needs it, and otherwise empty.
    products: ScoreProducts


def e_step(
    model: AmountModel, n_jobs: int | None, *, for_lasso: bool, with_likelihood: bool
) -> tuple[EMState, Expectations]:
    """Update every row's posterior under the model, and take the expectations."""
    table, state = model.table, model.state
    assert state is not None
    prior, boundaries = _prior_of(model, state.boundary_sites)
    sites = typical_sites(state.variances, state.cavities)
    cavities, covariances = zip(*(shared_cavities(prior, row) for row in sites), strict=True)
    anchors = anchor_weights(table.membership, model.moments.unknown)
    wanted = anchors, for_lasso, with_likelihood
    results = run_tasks(
        _update_batch,
        [(batch, model.coef, prior, cavities[batch.group], *wanted) for batch in state.batches],
        task_size=table.entries.kinds.size * (300 + 4 * table.n_parts) / len(state.batches),
        n_jobs=n_jobs,
    )
    batches, sums, likelihoods = (list(each) for each in zip(*results, strict=True))
    del prior, results

    shares, variances = group_means(batches, [batch.posterior.variances for batch in batches])
    # The mean posterior covariance: each group's correlations, with its updated variances.
    hidden = _total(
        covariance.scaled(np.sqrt(share * own / covariance.diag))
        .projected(table.membership, anchors)
        .to_dense()
        for share, own, covariance in zip(shares, variances, covariances, strict=True)
    )
    del covariances

    precisions = np.array([each.precisions for each in cavities])
    state = replace(state, batches=batches, variances=variances, cavities=precisions)
    if boundaries is not None:
        state = replace(state, boundary_sites=boundaries.sites)
    if with_likelihood:
        from_boundaries = 0.0 if boundaries is None else boundaries.log_mass_ratio
        normaliser = model.network.log_normaliser() + from_boundaries
        state = replace(state, log_likelihood=sum(likelihoods) - normaliser)
    unknown = np.minimum(shares @ (variances * precisions), 1)
    return state, _add_up(table, sums, hidden, unknown, anchors)


def group_means(batches: list[Batch], values: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Each group's share of the table, and its mean of ``values``, which has an array a batch."""
    n_groups = batches[-1].group + 1
    shares, totals = np.zeros(n_groups), np.zeros((n_groups, values[0].shape[1]))
    for batch, own in zip(batches, values, strict=True):
        shares[batch.group] += batch.row_weights.sum()
        totals[batch.group] += batch.row_weights @ own
    return shares, totals / shares[:, None]


def _prior_of(model: AmountModel, sites: Floats | None) -> tuple[Prior, Boundaries | None]:
    """The density of the deviations that the model implies, with the effect of the boundary."""
    network, power = model.network, model.power
    weights, membership = model.level_weights, model.table.membership
    precision, slope, boundaries = network.ratio_precision(), np.zeros(len(weights)), None
    if power * network.sd.max() > _FAR_FROM_BOUNDARY:
        # Boundaries are fitted in relative units, which are ``power`` times the deviations.
        covariance = network.with_sd(power * network.sd).ratio_covariance(weights)
        boundaries = fit_boundaries(covariance, tol=0.01, max_iter=20, start=sites)
        precision = boundaries.stiffness(precision, power).projected(weights, membership)
        slope = power * (boundaries.slopes - weights @ (boundaries.slopes @ membership))
    lost = float(network.trace_deficit.sum())
    return Prior(power, membership, weights, precision, slope, None, lost), boundaries


def _update_batch(
    batch: Batch,
    coef: Floats,
    prior: Prior,
    cavities: Cavities,
    anchors: Floats,
    for_lasso: bool,
    with_likelihood: bool,
) -> tuple[Batch, _BatchSums, float]:
    """One round of propagation. Also returns the batch's share of the log likelihood, if asked."""
    posterior = batch.about(coef, prior.level_weights, prior.membership)
    result = propagate(posterior, prior, cavities, _SOLVER_STEPS)
    posterior, shares = result.posterior, batch.row_weights
    likelihood = float(shares @ log_evidence(result, prior, cavities)) if with_likelihood else 0.0

    x = without_levels(posterior.means, anchors, prior.membership)
    scaled = x * np.sqrt(shares)[:, None]
    scatter = scaled.T @ scaled
    scaled *= x
    sums = _BatchSums(
        batch.design.T * shares @ x,
        scatter,
        scaled.T @ scaled if for_lasso else np.zeros(0),
        ScoreProducts.of(x, posterior.variances, batch.design, shares),
    )
    return batch._replace(coef=coef, posterior=posterior), sums, likelihood


def _add_up(
    table: ObservedTable, sums: list[_BatchSums], hidden: Floats, unknown: Floats, anchors: Floats
) -> Expectations:
    regression = _total([own.regression for own in sums])
    shown = _total([own.scatter for own in sums])
    fourth = _total([own.fourth_moments for own in sums])
    products = ScoreProducts(*map(_total, zip(*(own.products for own in sums), strict=True)))
    sums.clear()
    shown -= regression.T @ regression
    shown *= table.residual_inflation
    covariance = _total([hidden, shown])
    reliability = np.clip(np.diag(shown) / (np.diag(covariance) + 1e-300), 1e-3, 1)
    moments = Moments(
        covariance,
        table.membership,
        table.n_rows,
        unknown,
        reliability,
        fourth if fourth.size else None,
        table.entries.ever_detected,
    )
    return Expectations(moments, regression, products, anchors)


def _total(arrays: Iterable[Floats]) -> Floats:
    """Their sum, in the memory of the first."""
    return reduce(iadd, arrays)
