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
from skcompo._density.fitting.factors import fit_factors, is_wide
from skcompo._density.fitting.fixed_point import find_fixed_point
from skcompo._density.fitting.gaussian import Moments, Network, has_couplings
from skcompo._density.fitting.lasso import solve_lasso
from skcompo._density.fitting.levels import complete_covariance, complete_sd, starting_slopes
from skcompo._utils.typing import Floats

# A ridge that is lost in rounding, but lets a singular matrix be factorised.
_NEGLIGIBLE_RIDGE = 1e-10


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


def fit_network(
    moments: Moments,
    penalty: Penalty,
    start: Network | None,
    tol: float,
    max_iter: int,
    is_final: bool = True,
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
    is_final : bool
        False if another E-step follows. A lasso then takes just one step for the levels, and a
        ridge on a wide table keeps only its leading factors.
    """
    if penalty.ridge < np.inf and not has_couplings(len(moments.covariance)):
        penalty = Penalty(0.0, 0.0)
    level_tol, is_penalised = np.sqrt(tol) / 10, bool(penalty.lasso or penalty.ridge)
    if penalty.lasso and start is not None and start.order is not None:
        slopes = start.level_slopes
    else:
        # Under any ridge, the levels settle exactly where they would for independent parts.
        guess = None if start is None else start.sd
        slopes = starting_slopes(moments, guess, is_penalised, level_tol, max_iter)
        if penalty.ridge == np.inf:
            return Network.independent(moments.membership, complete_sd(moments, slopes))
        if not penalty.lasso:
            sd, correlation = complete_covariance(moments, slopes, is_penalised)
            if is_wide(moments) and not is_final:
                return fit_factors(moments, sd, correlation, penalty.ridge, start)
            return _by_ridge(moments, sd, correlation, penalty.ridge)
        start = None

    def refit(slopes: Floats) -> Network:
        nonlocal start
        sd, correlation = complete_covariance(moments, slopes, is_penalised)
        start = _by_lasso(moments, sd, correlation, penalty, start, tol, max_iter)
        return start

    network = refit(slopes)
    if not is_final:
        return network
    # In these units, the slopes of independent parts are all 1.
    unit, membership = network.sd[:, None] ** -2, moments.membership

    def update(point: Floats) -> Floats | None:
        slopes = point.reshape(unit.shape[0], -1) * unit
        if np.linalg.eigvalsh(membership.T @ slopes)[0] <= 0:
            return None
        return (refit(slopes).level_slopes / unit).ravel()

    first = (slopes / unit).ravel(), (network.level_slopes / unit).ravel()
    n_iter, converged = find_fixed_point(update, *first, level_tol, max_iter)[1:]
    assert start is not None
    return replace(start, n_iter=n_iter, converged=converged and start.converged)


def _by_ridge(moments: Moments, sd: Floats, correlation: Floats, ridge: float) -> Network:
    fitted = _with_ridge(correlation, ridge)
    precision = invert_positive(fitted)[0]
    lost = np.vecdot(precision, fitted - correlation)
    return Network(
        moments.membership, sd, StructuredMatrix.of(precision), StructuredMatrix.of(fitted), lost
    )


def _by_lasso(
    moments: Moments,
    sd: Floats,
    correlation: Floats,
    penalty: Penalty,
    start: Network | None,
    tol: float,
    max_iter: int,
) -> Network:
    # A part with no correlation above its penalty has no edge. In a large table that is most parts.
    penalties = moments.pair_noise * (penalty.lasso * penalty.pair_weights)
    np.fill_diagonal(penalties, np.inf)
    linked = np.flatnonzero((np.abs(correlation) > penalties).any(axis=1))
    correlation, penalties = submatrix(correlation, linked), submatrix(penalties, linked)
    # Descent goes part by part. A canonical order keeps it free of the order of the columns.
    order = canonical_order(sd) if start is None else start.order
    assert order is not None
    warm = None
    if start is not None:
        warm = start.precision.among(linked), start.correlation.among(linked)
    precision, fitted, converged = solve_lasso(
        _with_ridge(correlation, penalty.ridge),
        penalties / (1 + penalty.ridge),
        np.argsort(np.argsort(order)[linked]),
        warm,
        tol,
        max_iter,
    )
    lost = np.zeros(len(sd))
    lost[linked] = np.vecdot(precision, fitted - correlation)
    return Network(
        moments.membership,
        sd,
        StructuredMatrix.within_identity(precision, linked, len(sd)),
        StructuredMatrix.within_identity(fitted, linked, len(sd)),
        lost,
        order,
        converged=converged,
    )


def _with_ridge(correlation: Floats, ridge: float) -> Floats:
    """With the ridge added to the diagonal, and then scaled back to a diagonal of 1."""
    fitted = correlation / (1 + max(ridge, _NEGLIGIBLE_RIDGE))
    np.fill_diagonal(fitted, 1)
    return fitted
