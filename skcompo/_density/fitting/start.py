"""The first guess at the model of the amounts, which has independent parts."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from skcompo._density.fitting.e_step import group_means
from skcompo._density.fitting.em import em_round
from skcompo._density.fitting.gaussian import Moments, Network
from skcompo._density.fitting.model import (
    AmountModel,
    Batch,
    EMState,
    SolverOptions,
    anchor_weights,
)
from skcompo._density.fitting.precision import INDEPENDENT, fit_network
from skcompo._density.fitting.scatter import covariance_of
from skcompo._density.observation.blocks import close_blocks, even_weights, without_levels
from skcompo._density.observation.entries import MISSING, ObservedTable
from skcompo._density.observation.posterior import (
    TYPICAL_VARIANCE,
    Posterior,
    inverse_box_cox,
    level_weights,
)
from skcompo._density.observation.row_groups import similar_rows
from skcompo._utils.typing import Floats, Integers

# Entries in a batch of rows: few enough for its arrays to stay in the cache.
_BATCH_SIZE = 2**15


def start_model(
    table: ObservedTable, power: float, options: SolverOptions, *, for_lasso: bool = False
) -> AmountModel:
    """A rough model, from which ``fit_model`` goes on with a lasso, or with a ridge."""
    if not table.entries.are_exact:
        model = start_em(table, power, options)
        # A ridge keeps weak correlations, and errors in the rows' levels would pass for those.
        for _ in range(0 if for_lasso else 2):
            model = em_round(model, INDEPENDENT, options)
        return model
    coef, deviations = _exact_deviations(table, power, options)
    moments = _exact_moments(table, deviations, for_lasso)
    network = fit_network(moments, INDEPENDENT, None, options.tol, options.max_iter)
    return AmountModel(table, power, coef, moments, network)


def start_em(table: ObservedTable, power: float, options: SolverOptions) -> AmountModel:
    """As ``start_model``, with the state that E-steps need, even if the table is exact."""
    membership, design = table.membership, table.design
    coef, prior_means, variances, undetected = _rough_estimates(table)
    weights = level_weights(coef[0], 0.0, membership)
    batches = []
    for group, rows in enumerate(similar_rows(table.entries, table.weights)):
        for own in _split(rows, table.n_parts):
            guess = Posterior.guess(
                table.entries.take(own), design[own] @ coef, 0.0, weights, membership
            )
            batches.append(Batch(own, group, design[own], table.row_weights[own], coef, guess))
    network = Network.independent(membership, np.sqrt(variances))
    moments = Moments(np.zeros((0, 0)), membership, table.n_rows, undetected, 1 - undetected)
    state = _fresh_state(batches, prior_means, network)
    model = em_round(AmountModel(table, 0.0, coef, moments, network, state), INDEPENDENT, options)
    return change_power(model, power) if power else model


def change_power(model: AmountModel, power: float) -> AmountModel:
    """A rough model under another power, with the same posterior of the amounts."""
    state, coef, membership = model.state, model.coef, model.table.membership
    assert state is not None

    def spread(batches: list[Batch]) -> Floats:
        squares = [each.posterior.means**2 + each.posterior.variances for each in batches]
        return np.sqrt(np.dot(*group_means(batches, squares)) + 1e-16)

    def about(batches: list[Batch], coef: Floats, power: float) -> list[Batch]:
        weights = level_weights(coef[0], power, membership)
        return [
            each._replace(coef=coef, posterior=each.about(coef, weights, membership))
            for each in batches
        ]

    before = about(state.batches, coef, model.power)
    batches = [each._replace(posterior=each.posterior.with_power(power)) for each in before]
    # A change of power moves the mean of the deviations, and with it the levels.
    batches = about(batches, coef, power)
    for _ in range(2):
        mean = np.dot(*group_means(batches, [each.posterior.means for each in batches]))
        coef = np.vstack([coef[0] + inverse_box_cox(mean, power), coef[1:]])
        batches = about(batches, coef, power)
    # The correlations hardly depend on the power.
    network = model.network.with_sd(model.network.sd * spread(batches) / spread(before))
    state = _fresh_state(batches, state.prior_means, network)
    return replace(model, power=power, coef=coef, network=network, state=state)


def _fresh_state(batches: list[Batch], prior_means: Floats, network: Network) -> EMState:
    cavities = network.precision.diag / network.sd**2
    variances = [1 / (cavities + batch.posterior.site_precisions) for batch in batches]
    means = group_means(batches, variances)[1]
    return EMState(batches, prior_means, means, np.tile(cavities, (len(means), 1)))


def _split(rows: Integers, n_parts: int) -> list[Integers]:
    """Batches that depend on the table alone, so that every ``n_jobs`` gives the same digits."""
    # A batch returns matrices of n_parts² entries, so it must not be much smaller than that.
    n_batches = len(rows) * n_parts // max(_BATCH_SIZE, n_parts**2 // 8)
    n_batches += n_batches % 2 if n_batches > 1 else 0
    return np.array_split(rows, min(max(n_batches, 1), len(rows)))


def _rough_estimates(table: ObservedTable) -> tuple[Floats, Floats, Floats, Floats]:
    """Estimates on the scale of logarithms, from the entries' rough values.

    Returns
    -------
    coef : ndarray of shape (n_columns_of_design, n_parts)
    at_face_value : ndarray of shape (n_parts,)
        The mean log amounts if every undetected entry were just below its limit.
    variances, undetected : ndarray of shape (n_parts,)
        The second is the share of each part's entries that did not detect it.
    """
    entries, membership, shares = table.entries, table.membership, table.row_weights
    design = table.design
    logs, seen = entries.rough_logs(), entries.kinds != MISSING
    n_seen = np.maximum(shares @ seen, 0.1)
    undetected = np.minimum(shares @ (seen & ~entries.detected()) / n_seen, 1)
    anchors = anchor_weights(membership, undetected)
    projector, fitted = design.T * shares, np.zeros_like(logs)
    # Row levels and part means depend on each other only through the gaps.
    for _ in range(2 if seen.all() else 10):
        residuals = (logs - fitted) * seen
        levels = residuals @ anchors / (seen @ anchors) @ membership.T
        residuals -= levels * seen
        coef = projector @ fitted + projector @ residuals / n_seen
        fitted = design @ coef
    at_face_value, variances = coef[0].copy(), shares @ residuals**2 / n_seen + 1e-6

    # A part that is seldom detected lies well below its limit, and varies more than it shows.
    typical = max(variances @ anchors.sum(axis=1) / anchors.sum(), TYPICAL_VARIANCE)
    variances += undetected**2 * np.maximum(typical - variances, 0)
    half_a_row = 0.5 / (table.n_rows + 1)
    coef[0] -= np.sqrt(variances) * ndtri(np.clip(undetected, 0.5, max(1 - half_a_row, 0.5)))
    # A count of 0 puts it lower still. Its total, against the total that is expected, says where.
    found = shares @ (np.exp(logs) * (entries.values > 0) * seen) + half_a_row * np.exp(logs).min(0)
    expected = shares @ (np.exp(levels + design @ coef + variances / 2) * seen) + 1e-300
    coef[0] += undetected * np.minimum(np.log(found / expected), 0)
    return coef, at_face_value, variances, undetected


def _exact_deviations(
    table: ObservedTable, power: float, options: SolverOptions
) -> tuple[Floats, Floats]:
    """``coef``, and closed deviations that are uncorrelated with the design."""
    shares, design, membership = table.entries.values, table.design, table.membership
    projector = design.T * table.row_weights
    coef = np.zeros((len(projector), table.n_parts))
    if not power or len(coef) > 1:
        logs = without_levels(np.log(shares), even_weights(membership), membership)
        coef = projector @ logs
        if not power:
            logs -= design @ coef
            return coef, logs
    powered = shares if power == 1 else shares**power
    # Under a power, the effects on the logarithms are a start for those on the deviations.
    for _ in range(options.max_iter):
        adjusted = powered if len(coef) == 1 else powered / np.exp(power * design[:, 1:] @ coef[1:])
        deviations = close_blocks(adjusted, membership)
        mean = np.maximum(table.row_weights @ deviations, 1e-300)
        deviations -= mean
        deviations /= power * mean
        coef[0], step = np.log(mean) / power, projector[1:] @ deviations
        if np.abs(step).max(initial=0) <= options.tol:
            break
        coef[1:] += step / np.maximum(1, 2 * power * np.abs(step).max(axis=0))
    return coef, deviations


def _exact_moments(table: ObservedTable, deviations: Floats, for_lasso: bool) -> Moments:
    """The deviations are overwritten."""
    fourth, membership, values = None, table.membership, table.entries.values
    if for_lasso:
        deviations = without_levels(deviations, even_weights(membership), membership)
        squares = deviations**2 * np.sqrt(table.row_weights)[:, None]
        fourth = squares.T @ squares
    covariance = covariance_of(deviations, table.row_weights) * table.residual_inflation
    # A part whose share never moves says nothing about how far it could.
    is_constant = np.abs(values[-1] - values[0]) <= 1e-9 * values[0]
    is_constant[is_constant] = (
        np.ptp(values[:, is_constant], axis=0) <= 1e-9 * values[0, is_constant]
    )
    return Moments(
        covariance, membership, table.n_rows, 1.0 * is_constant, np.ones(table.n_parts), fourth
    )
