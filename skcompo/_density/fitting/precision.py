"""The M-step: the penalised precision matrix of the amounts, which is the network.

Only ratios of amounts are observed. Each block's level is a latent variable, so the covariance of
the amounts is completed by expectation-maximisation: regress the level on the ratios under the
present model, and refit the model to the completed covariance. The refit is an ordinary ridge or
graphical lasso on a correlation matrix.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from skcompo._density.family.linalg import canonical_order, invert_positive, submatrix
from skcompo._density.family.structured import StructuredMatrix
from skcompo._density.fitting.acceleration import pair_lengthening
from skcompo._density.fitting.factors import fit_factors, is_wide
from skcompo._density.fitting.fixed_point import find_fixed_point
from skcompo._density.fitting.gaussian import Moments, Network, has_couplings
from skcompo._density.fitting.lasso import solve_lasso
from skcompo._density.fitting.levels import complete_covariance, complete_sd, starting_slopes
from skcompo._utils.typing import Floats

# A ridge that is lost in rounding, but lets a singular matrix be factorised.
_NEGLIGIBLE_RIDGE = 1e-10
# Under a lasso, a part of which the data say nothing gets a ridge worth this many rows without
# correlation, like a prior with an SD of 0.18. Without it, a chance edge between rare parts would
# come out as strong as a real one between common parts.
_PRIOR_ROWS_FOR_EDGES = 30.0


class Penalty(NamedTuple):
    """The ridge is added to the correlation matrix's diagonal, and the lasso solved on that."""

    lasso: float
    ridge: float
    # Factors on the lasso, of shape (n_parts, n_parts) or one for all pairs.
    pair_weights: Floats | float = 1.0
    # With a lasso, each part's ridge grows by this many rows times its ``Moments.unknown``.
    prior_rows: float = 0.0

    @classmethod
    def of(cls, alpha: float, l1_ratio: float) -> Self:
        return cls(alpha * l1_ratio, alpha * (1 - l1_ratio), prior_rows=_PRIOR_ROWS_FOR_EDGES)


INDEPENDENT = Penalty(0.0, np.inf)


def fit_network(
    moments: Moments,
    penalty: Penalty,
    start: Network | None,
    tol: float,
    max_iter: int,
    is_final: bool = True,
    lengthen: bool = False,
) -> Network:
    """Minimise ``tr(R P) - log det P`` plus the penalty, over the amounts' precision matrix P.

    R is the correlation matrix of the amounts, which P itself helps to complete.

    Parameters
    ----------
    moments : Moments
    penalty : Penalty
    start : Network or None
        The fit to similar moments.
    tol : float
        For the correlations.
    max_iter : int
    is_final : bool
        False if another E-step follows. A lasso then takes just one step for the levels, and a
        ridge on a wide table keeps only its leading factors.
    lengthen : bool
        Whether a lasso's step from ``start`` is made longer by ``pair_lengthening``.
    """
    if penalty.ridge < np.inf and not has_couplings(len(moments.covariance)):
        penalty = Penalty(0.0, 0.0)
    is_penalised = bool(penalty.lasso or penalty.ridge)
    warm = start if penalty.lasso and start is not None and start.is_sparse else None
    if warm is not None:
        slopes = warm.level_slopes
    else:
        # Under any ridge, the levels settle exactly where they would for independent parts.
        guess = None if start is None else start.sd
        slopes = starting_slopes(moments, guess, is_penalised, _level_tolerance(tol), max_iter)
    if penalty.lasso:
        network = _by_lasso(moments, slopes, penalty, warm, tol, max_iter, lengthen)
        if not is_final:
            return network
        return _settle_levels(moments, penalty, slopes, network, tol, max_iter)
    if penalty.ridge == np.inf:
        return Network.independent(moments.membership, complete_sd(moments, slopes))
    sd, correlation = complete_covariance(moments, slopes, is_penalised)
    if is_wide(moments) and not is_final:
        return fit_factors(moments, sd, correlation, penalty.ridge, start)
    return _by_ridge(moments, sd, correlation, penalty.ridge)


def _level_tolerance(tol: float) -> float:
    """An error in the levels changes the likelihood by about its square."""
    return float(np.sqrt(tol)) / 10


def _settle_levels(
    moments: Moments, penalty: Penalty, slopes: Floats, network: Network, tol: float, max_iter: int
) -> Network:
    """Alternate between the levels and the lasso, which gave ``network`` from these ``slopes``."""
    # In these units, the slopes of independent parts are all 1.
    unit = network.sd[:, None] ** -2

    def update(point: Floats) -> Floats | None:
        nonlocal network  # Each lasso starts from the last.
        slopes = point.reshape(len(unit), -1) * unit
        if np.linalg.eigvalsh(moments.membership.T @ slopes)[0] <= 0:
            return None
        network = _by_lasso(moments, slopes, penalty, network, tol, max_iter)
        return (network.level_slopes / unit).ravel()

    first = (slopes / unit).ravel(), (network.level_slopes / unit).ravel()
    n_iter, converged = find_fixed_point(update, *first, _level_tolerance(tol), max_iter)[1:]
    return replace(network, n_iter=n_iter, converged=converged and network.converged)


def _by_ridge(moments: Moments, sd: Floats, correlation: Floats, ridge: float) -> Network:
    fitted = _with_ridge(correlation, ridge)
    precision = invert_positive(fitted)[0]
    deficit = np.vecdot(precision, fitted - correlation)
    return Network(
        moments.membership, sd, StructuredMatrix.of(precision), StructuredMatrix.of(fitted), deficit
    )


def _by_lasso(
    moments: Moments,
    slopes: Floats,
    penalty: Penalty,
    start: Network | None,
    tol: float,
    max_iter: int,
    lengthen: bool = False,
) -> Network:
    """One graphical lasso, on the covariance that these ``Network.level_slopes`` complete."""
    sd, correlation = complete_covariance(moments, slopes, True)
    # A part with no correlation above its penalty has no edge. In a large table that is most parts.
    penalties = moments.pair_noise * (penalty.lasso * penalty.pair_weights)
    np.fill_diagonal(penalties, np.inf)
    linked = np.flatnonzero((np.abs(correlation) > penalties).any(axis=1))
    correlation, penalties = submatrix(correlation, linked), submatrix(penalties, linked)
    # Descent goes part by part. A canonical order keeps it free of the order of the columns.
    order = canonical_order(sd) if start is None else start.order
    assert order is not None
    ridges = penalty.ridge + penalty.prior_rows * moments.unknown[linked] / moments.n_rows
    # The penalties shrink with the correlations, so the ridge does not change which pairs pass.
    target, penalties = _with_ridge(correlation, ridges), _with_ridge(penalties, ridges)
    from_ridge, lengthening, warm = target - correlation, np.ones(len(sd)), None
    if start is not None:
        warm = start.precision.submatrix(linked), start.correlation.submatrix(linked)
    factors: Floats | float = 1.0
    if lengthen and warm is not None and len(linked):
        before = warm[1]
        lengthening[linked] = pair_lengthening(
            moments.reliability[linked], ridges, before, target, penalties
        )
        # Scaling a pair's gradient and its penalty alike keeps the point at which they balance.
        factors = np.outer(lengthening[linked], lengthening[linked])
        target, penalties = before + factors * (target - before), factors * penalties
    precision, fitted, converged = solve_lasso(
        target, penalties, np.argsort(np.argsort(order)[linked]), warm, tol, max_iter
    )
    deficit = np.zeros(len(sd))
    deficit[linked] = np.vecdot(precision, from_ridge + (fitted - target) / factors)
    return Network(
        moments.membership,
        sd,
        StructuredMatrix.within_identity(precision, linked, len(sd)),
        StructuredMatrix.within_identity(fitted, linked, len(sd)),
        deficit,
        order,
        lengthening,
        converged=converged,
    )


def _with_ridge(correlation: Floats, ridges: Floats | float) -> Floats:
    """With a ridge, or one for each part, added to the diagonal, and then scaled back to 1."""
    scales = np.atleast_1d(1 + np.maximum(ridges, _NEGLIGIBLE_RIDGE)) ** -0.5
    fitted = correlation * scales
    fitted *= scales[:, None]
    np.fill_diagonal(fitted, 1)
    return fitted
