"""The M-step: the penalised precision matrix of the amounts, which is the network.

Only ratios of amounts are observed. Each block's level is a latent variable, so the covariance of
the amounts is completed by expectation-maximisation: regress the level on the ratios under the
present model, and refit the model to the completed covariance. The refit is an ordinary ridge or
graphical lasso on a correlation matrix.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skcompo._density.family.linalg import canonical_order, extrapolate, invert_positive
from skcompo._density.family.low_rank import CorrectedMatrix, project
from skcompo._density.fitting.lasso import solve_lasso
from skcompo._utils.typing import Floats, Integers

# No amount is taken to vary by less than 0.01%, which keeps constant parts finite.
_SMALLEST_VARIANCE = 1e-8
# A ridge that is lost in rounding, but lets a singular matrix be factorised.
_NEGLIGIBLE_RIDGE = 1e-10
# Below this, the E-step's own small errors would link parts that were never seen.
_LEAST_PAIR_NOISE = 0.1
# With more parts than this, one tight pair cannot take over the level.
_MOST_PARTS_FOR_TRIPLES = 12
# The robust level must lower the correlations to this fraction, so that noise does not decide.
_CLEARLY_LESS = 0.85
# The strength of the priors on the variances, in rows.
PRIOR_ROWS = 2.0


class Penalty(NamedTuple):
    """The ridge is added to the correlation matrix's diagonal, and the lasso solved on that."""

    lasso: float
    ridge: float
    # Factors on the lasso, of shape (n_parts, n_parts) or one for all pairs.
    pair_weights: Floats | float = 1.0

    @classmethod
    def of(cls, alpha: float, l1_ratio: float) -> Self:
        return cls(alpha * l1_ratio, alpha * (1 - l1_ratio))


INDEPENDENT = Penalty(0.0, np.inf)


@dataclass(frozen=True)
class Moments:
    """What the M-step needs to know about a table.

    Attributes
    ----------
    covariance : ndarray of shape (n_parts, n_parts)
        Of the deviations, with any choice of level.
    membership : ndarray of shape (n_parts, n_blocks)
    n_rows : float
    unknown : ndarray of shape (n_parts,)
        How much of each part the data leave open, from 0 to 1. Its variance is drawn towards the
        typical one, by this much of ``PRIOR_ROWS``.
    reliability : ndarray of shape (n_parts,)
        The share of each part's variance that its posterior means show.
    fourth_moments : ndarray of shape (n_parts, n_parts), optional
        The mean of the product of two parts' squared posterior means. A lasso needs it.
    extra_variances : ndarray of shape (n_parts,) or float
        Added to the variances of the amounts.
    """

    covariance: Floats
    membership: Floats
    n_rows: float
    unknown: Floats
    reliability: Floats
    fourth_moments: Floats | None = None
    extra_variances: Floats | float = 0.0

    @cached_property
    def pair_noise(self) -> Floats:
        """The SD of each pair's correlation if it has no link, in units of ``1 / sqrt(n_rows)``.

        It is 1 for exact, normal data. Counting noise attenuates the correlations of rare parts,
        and with them this SD. Parts that happen to peak in the same few rows raise it.
        """
        assert self.fourth_moments is not None
        inverse = 1 / (np.diag(self.covariance) + _SMALLEST_VARIANCE)
        observed = self.fourth_moments - 2 * self.covariance**2
        observed *= inverse
        observed *= inverse[:, None]
        expected = np.maximum(np.outer(self.reliability, self.reliability), _LEAST_PAIR_NOISE**2)
        return np.sqrt(np.maximum(observed, expected))


@dataclass(frozen=True)
class Network:
    """A Gaussian model of the amounts, in standard units. Matrices have shape (n_parts, n_parts).

    Attributes
    ----------
    membership : ndarray of shape (n_parts, n_blocks)
    sd : ndarray of shape (n_parts,)
    precision, correlation : ndarray
        Each is the inverse of the other.
    shrinkage : ndarray
        The model's correlations less the data's.
    order : ndarray of shape (n_parts,), optional
        The order in which the lasso visited the parts, if there was one.
    """

    membership: Floats
    sd: Floats
    precision: Floats
    correlation: Floats
    shrinkage: Floats
    order: Integers | None = None
    n_iter: int = 1
    converged: bool = True

    @classmethod
    def independent(cls, membership: Floats, sd: Floats) -> Self:
        identity = np.eye(len(sd))
        return cls(membership, sd, identity, identity, np.zeros(identity.shape))

    @cached_property
    def level_slopes(self) -> Floats:
        """The amounts' precision times the membership: how each level depends on the amounts."""
        return self.precision @ (self.membership / self.sd[:, None]) / self.sd[:, None]

    def couplings(self) -> Floats:
        return np.diag(np.diag(self.precision)) - self.precision + 0.0

    def partial_correlations(self) -> Floats:
        scale = np.diag(self.precision) ** -0.5
        return self.couplings() * np.outer(scale, scale)

    def residual_sd(self) -> Floats:
        """Of each amount, given all the others."""
        return self.sd / np.sqrt(np.diag(self.precision))

    def ratio_precision(self) -> CorrectedMatrix:
        """The precision of the deviations once the levels are integrated out."""
        slopes = self.level_slopes
        precision = self.precision / self.sd
        precision /= self.sd[:, None]
        return CorrectedMatrix(
            precision, slopes, -slopes @ np.linalg.inv(self.membership.T @ slopes)
        )

    def ratio_covariance(self, level_weights: Floats) -> Floats:
        """The covariance of deviations that average 0 under these weights."""
        covariance = self.correlation * self.sd
        covariance *= self.sd[:, None]
        return project(covariance, self.membership, level_weights)

    def log_normaliser(self) -> float:
        """The log integral of ``exp(-x' ratio_precision x / 2)`` over the ratios."""
        n_parts, n_blocks = self.membership.shape
        of_amounts = np.linalg.slogdet(self.precision)[1] - 2 * np.log(self.sd).sum()
        of_levels = np.linalg.slogdet(self.membership.T @ self.level_slopes)[1]
        return float((n_parts - n_blocks) * np.log(2 * np.pi) - of_amounts + of_levels) / 2

    def lost_dimensions(self) -> Floats:
        """Each part's share of the gap ``n_parts - tr(precision @ data's correlations)``."""
        return np.vecdot(self.precision, self.shrinkage)

    def with_sd(self, sd: Floats) -> Self:
        return replace(self, sd=sd)


def has_couplings(n_parts: int) -> bool:
    """With three parts or fewer, the parts' own terms can absorb every pair."""
    return n_parts > 3


def fit_network(
    moments: Moments,
    penalty: Penalty,
    start: Network | None,
    tol: float,
    max_iter: int,
    settle_levels: bool = True,
) -> Network:
    """Fit the Gaussian model of the amounts.

    Parameters
    ----------
    moments : Moments
    penalty : Penalty
    start : Network or None
        The fit to similar moments.
    tol : float
        For the correlations. The levels are settled to a tenth of its square root.
    max_iter : int
    settle_levels : bool
        If false, a lasso takes just one step for the levels. That suits an outer iteration.
    """
    if penalty.ridge < np.inf and not has_couplings(len(moments.covariance)):
        penalty = Penalty(0.0, 0.0)
    level_tol, is_penalised = np.sqrt(tol) / 10, bool(penalty.lasso or penalty.ridge)
    if penalty.lasso and start is not None and start.order is not None:
        slopes = start.level_slopes
    else:
        # Under any ridge, the levels settle exactly where they would for independent parts.
        variances = (
            np.diag(moments.covariance) + _SMALLEST_VARIANCE if start is None else start.sd**2
        )
        variances = _independent_variances(moments, variances, is_penalised, level_tol, max_iter)
        if is_penalised and len(variances) <= _MOST_PARTS_FOR_TRIPLES:
            variances = _without_tight_pairs(moments, variances)
        slopes, start = moments.membership / variances[:, None], None

    def refit(slopes: Floats) -> Network:
        nonlocal start
        sd, correlation = _complete(moments, slopes, is_penalised)
        start = _shrink(moments, sd, correlation, penalty, start, tol, max_iter)
        return start

    network = refit(slopes)
    if not (penalty.lasso and settle_levels):
        return network
    # In these units, the slopes of independent parts are all 1.
    unit, membership = network.sd[:, None] ** -2, moments.membership

    def update(point: Floats) -> Floats | None:
        slopes = point.reshape(unit.shape[0], -1) * unit
        if np.linalg.eigvalsh(membership.T @ slopes)[0] <= 0:
            return None
        return (refit(slopes).level_slopes / unit).ravel()

    first = (slopes / unit).ravel(), (network.level_slopes / unit).ravel()
    n_iter, converged = _find_fixed_point(update, *first, level_tol, max_iter)[1:]
    assert start is not None
    return replace(start, n_iter=n_iter, converged=converged and start.converged)


def _independent_variances(
    moments: Moments, variances: Floats, is_penalised: bool, tol: float, max_iter: int
) -> Floats:
    """The variances of independent amounts whose ratios best match the moments."""
    covariance, membership = moments.covariance, moments.membership
    diagonal = np.diag(covariance)

    def update(log_variances: Floats) -> Floats:
        slopes = membership * np.exp(-log_variances)[:, None]
        level_variances = 1 / slopes.sum(axis=0)
        weights = slopes * level_variances
        with_level = covariance @ weights
        of_level = np.vecdot(weights.T, with_level.T) + level_variances
        completed = diagonal - 2 * np.vecdot(with_level, membership) + membership @ of_level
        return np.log(_apply_priors(moments, completed, is_penalised))

    start = np.log(variances)
    return np.exp(_find_fixed_point(update, start, update(start), tol, max_iter)[0])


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
        correlation = _complete(moments, membership / variances[:, None], True)[1]
        return float(np.abs(correlation).sum()) - len(variances)

    is_better = total_correlation(robust) < _CLEARLY_LESS * total_correlation(variances)
    return robust if is_better else variances


def _complete(moments: Moments, slopes: Floats, is_penalised: bool) -> tuple[Floats, Floats]:
    """The SDs and correlations of the amounts, given ``Network.level_slopes``."""
    membership = moments.membership
    level_covariance = np.linalg.inv(membership.T @ slopes)
    covariance = project(moments.covariance, membership, slopes @ level_covariance)
    covariance += membership @ level_covariance @ membership.T
    completed = np.diag(covariance)
    variances = _apply_priors(moments, completed, is_penalised)
    # Rows of the prior add variance and no covariance.
    scale = np.maximum(variances * (1 + _prior_weights(moments)), completed) ** -0.5
    covariance *= np.outer(scale, scale)
    np.fill_diagonal(covariance, 1)
    return np.sqrt(variances), covariance


def _prior_weights(moments: Moments) -> Floats:
    return PRIOR_ROWS * moments.unknown / moments.n_rows


def _apply_priors(moments: Moments, variances: Floats, is_penalised: bool) -> Floats:
    """The variances of the amounts, after the priors that keep them away from 0."""
    if moments.unknown.any():
        weights = _prior_weights(moments)
        # The well-known parts say what is typical. Among many rare ones, a median would not.
        # If no part is known at all, this comes to 1.
        trust, logs = (1 - moments.unknown) ** 2, np.log(np.maximum(variances, _SMALLEST_VARIANCE))
        typical = np.exp(trust @ logs / (trust.sum() + 1e-6))
        variances = (variances + weights * typical) / (1 + weights)
    variances = np.maximum(variances + moments.extra_variances, _SMALLEST_VARIANCE)
    if not is_penalised:
        return variances
    # A part cannot be shown to be much steadier than the level that the others give. Without this
    # prior, the steadiest part's variance would creep towards 0.
    precisions = 1 / variances
    of_others = moments.membership @ (precisions @ moments.membership) - precisions
    shortfalls = np.maximum(1 / np.maximum(of_others, 1e-9 * precisions) - variances, 0)
    return variances + PRIOR_ROWS / max(moments.n_rows, 10) * shortfalls


def _shrink(
    moments: Moments,
    sd: Floats,
    correlation: Floats,
    penalty: Penalty,
    start: Network | None,
    tol: float,
    max_iter: int,
) -> Network:
    """Apply the penalty to the amounts' correlation matrix."""
    kept = 1 / (1 + max(penalty.ridge, _NEGLIGIBLE_RIDGE))
    fitted = correlation * kept
    np.fill_diagonal(fitted, 1)
    order, converged = None, True
    if penalty.lasso:
        # Descent goes part by part. A canonical order keeps it free of the order of the columns.
        order = canonical_order(sd) if start is None else start.order
        assert order is not None
        penalties = moments.pair_noise * (penalty.lasso * kept * penalty.pair_weights)
        warm = None if start is None else (start.precision, start.shrinkage)
        precision, fitted, converged = solve_lasso(fitted, penalties, order, warm, tol, max_iter)
    else:
        precision = invert_positive(fitted)[0] if kept else fitted
    shrinkage = np.subtract(fitted, correlation, out=correlation)
    return Network(moments.membership, sd, precision, fitted, shrinkage, order, 1, converged)


def _find_fixed_point(
    update: Callable[[Floats], Floats | None],
    point: Floats,
    image: Floats,
    tol: float,
    max_iter: int,
) -> tuple[Floats, int, bool]:
    """Iterate ``update`` from ``point``, whose ``image`` is known, with Anderson acceleration.

    ``update`` returns None for a point that is not valid, which only an extrapolation can be.
    Returns the last image, the number of iterations, and whether the changes fell below ``tol``.
    """
    trail: deque[tuple[Floats, Floats]] = deque(maxlen=5)
    for n_iter in range(1, max_iter + 1):
        change = image - point
        if np.max(np.abs(change) / np.maximum(np.abs(image), 1)) <= tol:
            return image, n_iter, True
        trail.append((image, change))
        images, changes = np.array(trail).swapaxes(0, 1)
        leap = extrapolate(images, changes, caution=1e-6) - image if n_iter > 2 else 0 * image
        # Leap no further than a factor of about 1.5, and never against the plain iteration.
        point = image + leap / max(1, 2 * np.abs(leap).max()) * ((leap + change) @ change > 0)
        if (result := update(point)) is None:
            point, result = image, update(image)
        assert result is not None
        image = result
    return image, max_iter, False
