"""The score of rows that are not exact: the density, averaged over what each row allows."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from skcompo._density.observation.entries import BELOW, COUNT, EXACT, Entries
from skcompo._density.observation.posterior import (
    Cavities,
    Posterior,
    Prior,
    Round,
    own_cavities,
    propagate,
    shared_cavities,
    solve,
    step_to_joint_means,
    typical_sites,
)
from skcompo._density.observation.row_groups import similar_rows
from skcompo._utils.parallel import run_tasks
from skcompo._utils.typing import Floats, Integers

# Up to this many parts, each row gets cavities of its own. Beyond, that would cost seconds a row.
MOST_PARTS_FOR_OWN_CAVITIES = 300
# A row is finished when no mean moves by this many SDs. The score's error is of second order in it.
_TOLERANCE = 0.02
_MOST_ROUNDS = 60
# Nearly every row is finished by then. The rest are swinging to and fro.
_UNDAMPED_ROUNDS = 6
_SOLVER_STEPS = 8
# The expansion in the level fails for a row of one or two counts. This bounds its error.
_LEVEL_FACTOR_RANGE = 0.1, 10
# Entries of the stack of matrices that one task inverts.
_TASK_SIZE = 2**20


class Inference(NamedTuple):
    """What a fitted density makes of some rows."""

    # Of shape (n_rows,). The prior's normalising constant is still to be subtracted.
    scores: Floats
    # Of shape (n_rows, n_parts): the posterior means, as deviations and as logs of ``values``.
    deviations: Floats
    log_amounts: Floats


def infer(
    entries: Entries, typical_logs: Floats, prior: Prior, n_jobs: int | None = None
) -> Inference:
    """Run expectation propagation to convergence on each row.

    ``typical_logs`` has shape (n_rows, n_parts): the log amounts that the covariates predict.
    """
    n_rows, n_parts = entries.kinds.shape
    groups: list[Integers]
    if n_parts <= MOST_PARTS_FOR_OWN_CAVITIES:
        groups = np.array_split(
            np.arange(n_rows), min(-(-n_rows * n_parts**2 // _TASK_SIZE), n_rows)
        )
    else:
        groups = similar_rows(entries, np.ones(n_rows))
    tasks = [(entries.take(rows), typical_logs[rows], prior) for rows in groups]
    size = n_rows * n_parts * (3000 + 100 * n_parts) / len(tasks)
    results = run_tasks(_infer_group, tasks, task_size=size, n_jobs=n_jobs)
    back = np.argsort(np.concatenate(groups))
    return Inference(*(np.concatenate(arrays)[back] for arrays in zip(*results, strict=True)))


def log_evidence(result: Round, prior: Prior, cavities: Cavities) -> Floats:
    """Each row's log likelihood, up to the prior's constant and terms that depend on the row alone.

    This is the estimate of expectation propagation, and ``result`` is its latest round.
    """
    power, posterior = prior.power, result.posterior
    levels = result.origins @ prior.level_weights
    scales = np.maximum(1 + power * levels, 1e-3)
    closed = (result.origins - levels @ prior.membership.T) / (scales @ prior.membership.T)
    evidence = np.vecdot(closed, prior.slope + prior.gradient(closed)) / 2
    evidence += result.log_integrals.sum(axis=1) + cavities.log_volume_ratio
    if power:
        # The Jacobians of closing, and of the Box-Cox transform of each exact entry.
        exact = posterior.entries.kinds == EXACT
        evidence -= np.log(scales) @ prior.membership.sum(axis=0)
        evidence += np.log1p(power * posterior.means * exact).sum(axis=1)
    if prior.convex is not None:
        evidence += posterior.variances @ np.vecdot(prior.convex, prior.convex) / 2
    return evidence


def _infer_group(entries: Entries, typical_logs: Floats, prior: Prior) -> Inference:
    closure = prior.level_weights, prior.membership
    posterior = Posterior.guess(entries, typical_logs, prior.power, *closure)
    n_rows, n_parts = typical_logs.shape
    rows, shared_precisions = np.arange(n_rows), prior.curvature.diag + 1e-12
    scores, variance_ratios, finished = np.empty(n_rows), np.empty((n_rows, n_parts)), []
    for n_rounds in range(1, _MOST_ROUNDS + 1):
        if n_parts <= MOST_PARTS_FOR_OWN_CAVITIES:
            cavities = own_cavities(prior, posterior.site_precisions)
        elif len(rows) == n_rows:
            variances = np.mean(1 / (shared_precisions + posterior.site_precisions), axis=0)
            cavities = shared_cavities(prior, typical_sites(variances, shared_precisions))[0]
            shared_precisions = cavities.precisions
        if n_rounds == 1:
            slopes = prior.gradient(posterior.means)
            step = step_to_joint_means(posterior, prior, cavities, slopes, _SOLVER_STEPS)[0]
            posterior = _expanded_at_joint_means(posterior, posterior.means + step)
            posterior = posterior.closed(*closure)
        damping = 0.5 if n_rounds > _UNDAMPED_ROUNDS else 0.0
        result = propagate(posterior, prior, cavities, _SOLVER_STEPS, damping)
        before, posterior = posterior, result.posterior
        moves = np.abs(posterior.means - before.means) * np.sqrt(cavities.precisions)
        moves += np.abs(np.log(posterior.variances / before.variances)) * (
            entries.kinds[rows] != EXACT
        )
        done = (moves.max(axis=1) < _TOLERANCE) | (n_rounds == _MOST_ROUNDS)
        if done.any():
            scores[rows] = log_evidence(result, prior, cavities)
            variance_ratios[rows] = cavities.precisions * posterior.variances
            finished.append((rows[done], posterior.take(done).closed(*closure)))
        if done.all():
            break
        posterior = _expanded_at_joint_means(posterior, result.origins).take(~done).closed(*closure)
        rows = rows[~done]
    order = np.argsort(np.concatenate([rows for rows, _ in finished]))
    posterior = Posterior.concatenate([each for _, each in finished]).take(order)
    scores += _row_constants(entries, prior.membership)
    if prior.power:
        scores += _level_correction(posterior, prior, variance_ratios)
    return Inference(scores, posterior.means, posterior.log_amounts())


def _expanded_at_joint_means(posterior: Posterior, joint_means: Floats) -> Posterior:
    """Choose the point about which the next round linearises the prior.

    Until a row converges, its entries' own means can lie far outside a narrow density, which its
    joint means never do. But those can imply a negative amount, and such a row keeps its own.
    """
    is_possible = (1 + posterior.power * joint_means > 0).all(axis=1, keepdims=True)
    return posterior.expanded_at(np.where(is_possible, joint_means, posterior.means))


def _level_correction(posterior: Posterior, prior: Prior, variance_ratios: Floats) -> Floats:
    """Laplace's correction for the curvature of the prior along each block's level.

    Closing divides the deviations by ``1 + power * level``. Propagation allows for that to first
    order only, and adds a proximal term on the level t. This replaces that by the true second-order
    term ``curvature t² / 2``, whose exponential has the mean ``(1 - var(t) curvature)^(-1/2)``.
    The first-order term is ``power t g(x)``, where g is the level's gradient of ``propagate``. So
    the curvature also has the variance of g, and twice its regression on t.

    ``variance_ratios`` is each entry's posterior variance over its cavity's.
    """
    x, power, correction = posterior.means, prior.power, np.zeros(len(variance_ratios))

    def times_covariance(vectors: Floats) -> Floats:
        return solve(prior, posterior.site_precisions, vectors, 2 * _SOLVER_STEPS)[0]

    for parts, weights, proximal in zip(
        prior.membership.T, prior.level_weights.T, prior.level_stiffness, strict=True
    ):
        with_level = times_covariance(np.tile(weights, (len(x), 1)))
        level_variance = with_level @ weights + 1e-200
        # The mean of g, its gradient in x, its regression on t, and its variance given t.
        gradient = prior.gradient(x)
        g_mean = (variance_ratios - x * gradient) @ parts
        g_gradient = prior.slope - prior.gradient(x * parts) - gradient * parts
        g_on_level = np.vecdot(g_gradient, with_level) / level_variance
        g_variance = np.vecdot(g_gradient, times_covariance(g_gradient))
        g_variance += 2 * variance_ratios**2 @ parts - g_on_level**2 * level_variance
        own = parts.sum() - 3 * g_mean - x @ (prior.slope * parts) + g_variance
        curvature = proximal + power**2 * own + 2 * power * g_on_level
        correction -= np.log(np.clip(1 - level_variance * curvature, *_LEVEL_FACTOR_RANGE)) / 2
    return correction


def _row_constants(entries: Entries, membership: Floats) -> Floats:
    """What turns a row's evidence into an average over the compositions that the row allows.

    It is chosen so that the uniform density gives every row the same score.
    """
    kinds, values = entries.kinds, entries.values
    counts = values * (kinds == COUNT)
    constants = -np.sum(gammaln(counts + 1) + np.log(np.where(kinds == EXACT, values, 1)), axis=1)
    depths, n_known = counts @ membership, (kinds <= COUNT) @ membership
    constants += np.sum(
        (gammaln(depths + n_known) - gammaln(depths + (depths == 0))) * (depths > 0), 1
    )
    for block, parts in enumerate(membership.T > 0):
        below = kinds[:, parts] == BELOW
        if below.any():
            limits = values[:, parts] * below / np.maximum(depths[:, block, None], 1)
            constants -= _log_volume_below(limits, n_known[:, block])
    return constants


def _log_volume_below(limits: Floats, n_known: Floats) -> Floats:
    """The log of ``∫ (1 + Σt)^-N dt`` over the box ``0 < t < limits``, for each row.

    ``limits`` is relative to the total of the ``n_known`` other parts, and is 0 for those. N counts
    both kinds. The integral is ``Γ(n_known) / Γ(N)`` times the mean of ``Π (1 - exp(-z limits))``
    over z from a Gamma(n_known) distribution, which Laplace's method gives.
    """
    below, z = limits > 0, n_known + (limits > 0).sum(axis=1)
    n_parts = z
    for _ in range(20):
        scaled = np.clip(z[:, None] * limits, 1e-300, 500)
        elasticities = below * scaled / np.expm1(scaled)
        z = (z + n_known + elasticities.sum(axis=1)) / 2
    curvature = z - np.sum(elasticities * (1 - scaled - elasticities), axis=1)
    peak = n_known * np.log(z) - z + np.sum(np.log(-np.expm1(-scaled)) * below, axis=1)
    # Dividing by Laplace's value for Γ(z), not by the true one, cancels most of the method's error.
    stirling = (z - 0.5) * np.log(z) - z - gammaln(z)
    return peak - np.log(curvature) / 2 - stirling - gammaln(n_parts)
