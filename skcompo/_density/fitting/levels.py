"""Completing the covariance of the amounts, of which the data show only the ratios.

Each block's level is a latent variable. Given a model of the amounts, it is regressed on the
ratios, and what remains of its variance is added to the covariance.
"""

import numpy as np

from skcompo._density.family.structured import StructuredMatrix
from skcompo._density.fitting.fixed_point import find_fixed_point
from skcompo._density.fitting.gaussian import SMALLEST_VARIANCE, Moments
from skcompo._utils.typing import Floats

# The strength of the priors on the variances, in rows.
_PRIOR_ROWS = 2.0
# In parts. Where counting noise hides every part, this keeps the typical variance from collapsing.
_WEIGHT_OF_UNIT_VARIANCE = 0.02
# With more parts than this, one tight pair cannot take over the level.
_MOST_PARTS_FOR_TRIPLES = 12
# The robust level counts in full if it lowers the correlations to the first fraction, and not at
# all above the second, where noise would decide. A sharp switch could make EM alternate for ever.
_CLEARLY_LESS, _HARDLY_LESS = 0.8, 0.9


def starting_slopes(
    moments: Moments, sd: Floats | None, is_penalised: bool, tol: float, max_iter: int
) -> Floats:
    """The ``Network.level_slopes`` of independent amounts. ``sd`` is a guess at their SDs."""
    variances = np.diag(moments.covariance) + SMALLEST_VARIANCE if sd is None else sd**2
    variances = _independent_variances(moments, variances, is_penalised, tol, max_iter)
    if is_penalised and len(variances) <= _MOST_PARTS_FOR_TRIPLES:
        variances = _without_tight_pairs(moments, variances)
    return moments.membership / variances[:, None]


def complete_covariance(
    moments: Moments, slopes: Floats, is_penalised: bool
) -> tuple[Floats, Floats]:
    """The SDs and correlations of the amounts, given ``Network.level_slopes``."""
    membership = moments.membership
    level_covariance = np.linalg.inv(membership.T @ slopes)
    of_ratios = StructuredMatrix.of(moments.covariance).projected(
        membership, slopes @ level_covariance
    )
    covariance = of_ratios.plus(membership @ level_covariance, membership).to_dense()
    completed = np.diag(covariance)
    variances = _apply_priors(moments, completed, is_penalised)
    # Rows of the prior add variance and no covariance.
    scale = np.maximum(variances * (1 + _prior_weights(moments)), completed) ** -0.5
    scale *= moments.ever_detected
    covariance *= scale
    covariance *= scale[:, None]
    np.fill_diagonal(covariance, 1)
    return np.sqrt(variances), covariance


def complete_sd(moments: Moments, slopes: Floats, is_penalised: bool = True) -> Floats:
    """The SDs of ``complete_covariance`` by themselves, if the amounts are independent."""
    membership = moments.membership
    level_variances = 1 / slopes.sum(axis=0)
    weights = slopes * level_variances
    with_level = moments.covariance @ weights
    of_level = np.vecdot(weights.T, with_level.T) + level_variances
    completed = moments.covariance.diagonal() - 2 * np.vecdot(with_level, membership)
    return np.sqrt(_apply_priors(moments, completed + membership @ of_level, is_penalised))


def _independent_variances(
    moments: Moments, variances: Floats, is_penalised: bool, tol: float, max_iter: int
) -> Floats:
    """The variances of independent amounts whose ratios best match the moments."""

    def update(log_variances: Floats) -> Floats:
        slopes = moments.membership * np.exp(-log_variances)[:, None]
        return 2 * np.log(complete_sd(moments, slopes, is_penalised))

    start = np.log(variances)
    return np.exp(find_fixed_point(update, start, update(start), tol, max_iter)[0])


def _without_tight_pairs(moments: Moments, variances: Floats) -> Floats:
    """These variances or robust ones, whichever leave the amounts less correlated.

    Among a few parts, two that move together pass for two steady ones, and all the others then seem
    linked. Any three independent amounts give each one's variance from those of their ratios, and
    one tight pair does not move the median of these estimates.
    """
    membership, robust = moments.membership, variances.copy()
    for parts in membership.T[membership.sum(axis=0) >= 5] > 0:
        covariance = moments.covariance[parts][:, parts]
        i, (j, k) = np.arange(parts.sum())[:, None], np.triu_indices(parts.sum(), 1)
        estimates = covariance[i, i] - covariance[i, j] - covariance[i, k] + covariance[j, k]
        estimates = estimates[(i != j) & (i != k)].reshape(len(i), -1)
        medians = np.sort(estimates)[:, estimates.shape[1] // 2]
        robust[parts] = np.maximum(medians, variances[parts] / 4)  # An estimate can be negative.

    def total_correlation(variances: Floats) -> float:
        correlation = complete_covariance(moments, membership / variances[:, None], True)[1]
        return float(np.abs(correlation).sum()) - len(variances)

    fraction = total_correlation(robust) / max(total_correlation(variances), 1e-12)
    weight = np.interp(fraction, [_CLEARLY_LESS, _HARDLY_LESS], [1, 0])
    return variances * (robust / variances) ** weight


def _prior_weights(moments: Moments) -> Floats:
    return _PRIOR_ROWS * moments.unknown / moments.n_rows


def _apply_priors(moments: Moments, variances: Floats, is_penalised: bool) -> Floats:
    """The variances of the amounts, after the priors that keep them away from 0."""
    if moments.unknown.any():
        weights = _prior_weights(moments)
        # The well-known parts say what is typical. Among many rare ones, a median would not.
        # If no part is known at all, this comes to 1.
        trust, logs = (1 - moments.unknown) ** 2, np.log(np.maximum(variances, SMALLEST_VARIANCE))
        # A part is known only against others of its block.
        trust *= np.minimum(moments.membership @ (trust @ moments.membership) - trust, 1)
        typical = np.exp(trust @ logs / (trust.sum() + _WEIGHT_OF_UNIT_VARIANCE))
        variances = (variances + weights * typical) / (1 + weights)
    variances = np.maximum(variances + moments.extra_variances, SMALLEST_VARIANCE)
    if not is_penalised:
        return variances
    # A part cannot be shown to be much steadier than the level that the others give. Without this
    # prior, the steadiest part's variance would creep towards 0.
    precisions = 1 / variances
    of_others = moments.membership @ (precisions @ moments.membership) - precisions
    shortfalls = np.maximum(1 / np.maximum(of_others, 1e-9 * precisions) - variances, 0)
    return variances + _PRIOR_ROWS / max(moments.n_rows, 10) * shortfalls
