"""The effects of covariates on each part, relative to the typical part, and their errors.

Closing hides any change that all parts of a block share. So effects are measured from the value
about which most parts gather, which is 0 if most parts do not respond.
"""

import numpy as np
from scipy import sparse

from skcompo._density.family.linalg import add_to_diagonal
from skcompo._density.fitting.model import AmountModel
from skcompo._density.observation.blocks import even_weights, without_levels
from skcompo._density.uncertainty.units import summing_matrix
from skcompo._utils.typing import Floats, Integers

# The bandwidth of the Gaussian kernel with which the typical effect is found, in standard errors.
_KERNEL_WIDTH = 1.5
# The floor of 1 - leverage. It keeps the correction finite for a unit that the fit follows exactly.
_LEAST_ONE_MINUS_LEVERAGE = 0.05


def log_fold_changes(model: AmountModel) -> Floats:
    """For one unit of each term, less the block's typical effect: shape (n_terms, n_parts)."""
    table = model.table
    effects = table.whitening @ model.coef[1:]
    if not len(effects):
        return effects
    # Rough errors, which take the rows to be independent.
    of_parts = np.sqrt(np.diag(model.moments.covariance) / model.moments.reliability + 1e-12)
    errors = np.outer(np.linalg.norm(table.whitening, axis=1), of_parts) / np.sqrt(table.n_rows)
    return effects - _typical_effects(effects, errors, table.membership)[0]


def effect_errors(model: AmountModel, units: Integers) -> tuple[Floats, Floats]:
    """The standard errors of ``log_fold_changes``, and their degrees of freedom.

    Expectation propagation replaces each entry by a Gaussian measurement of its deviation, whose
    precision is that of its site. The errors are those of a weighted regression of these on the
    covariates, by the sandwich formula over independent units, with each unit's residuals corrected
    for its leverage. Both results have shape (n_terms, n_parts).

    Parameters
    ----------
    model : AmountModel
    units : ndarray of shape (n_rows,)
        The independent unit of each row, numbered from 0.

    References
    ----------
    Bell and McCaffrey (2002). Bias reduction in standard errors for linear regression with
    multi-stage samples. Survey Methodology 28:169.
    """
    table, posterior = model.table, model.posterior()
    design, x, sites = table.design, posterior.means, posterior.site_precisions
    membership = table.membership
    even = even_weights(membership)
    variances = model.network.ratio_covariance(even).diag
    x = without_levels(x, even, membership)
    precisions = sites / (1 + sites * variances)
    slopes = model.network.ratio_precision().times(x) / (1 + sites * variances)
    scores = (precisions * x + slopes) * table.weights[:, None]
    precisions = precisions * table.weights[:, None]

    by_unit = summing_matrix(units)
    to_terms = np.hstack([np.zeros((len(table.whitening), 1)), table.whitening])
    errors, freedom = np.empty((2, len(to_terms), table.n_parts))
    for part in range(table.n_parts):
        weighted = design * precisions[:, part, None]
        # A ridge worth a thousandth of a row keeps the error finite if a part is never detected in
        # some category.
        bread = np.linalg.inv(add_to_diagonal(design.T @ weighted, 1e-3 / variances[part]))
        influence = design @ bread @ to_terms.T
        # How much of a shift in a unit's residuals the fit would absorb.
        totals = by_unit @ weighted
        leverages = np.vecdot(totals @ bread, totals) / totals[:, 0]
        one_minus_leverage = np.maximum(1 - leverages, _LEAST_ONE_MINUS_LEVERAGE)[:, None]
        sandwich = np.sum(
            (by_unit @ (influence * scores[:, part, None])) ** 2 / one_minus_leverage, axis=0
        )
        unit_variances = by_unit @ (influence**2 * precisions[:, part, None])
        # Satterthwaite's degrees of freedom, reduced by the units' leverages.
        freedom[:, part] = unit_variances.sum(axis=0) ** 2 / np.sum(
            unit_variances**2 / one_minus_leverage, axis=0
        )
        # The sandwich is noisy, so it may only raise the error that the model itself gives.
        roots = np.sqrt(precisions[:, part])
        correlation = _intraclass_correlation(scores[:, part] / roots, by_unit, design.shape[1])
        if_independent = np.vecdot(to_terms @ bread, to_terms)
        if_identical = np.sum((by_unit @ (influence * roots[:, None])) ** 2, axis=0)
        from_model = (1 - correlation) * if_independent + correlation * if_identical
        errors[:, part] = np.sqrt(np.maximum(sandwich, from_model))
    # These errors may place the typical effect more exactly than the rough ones did. How far it
    # then moves counts as an error too.
    shifts, of_typical = _typical_effects(log_fold_changes(model), errors, membership)
    return np.sqrt(errors**2 + of_typical**2 + shifts**2), np.maximum(freedom, 1)


def _intraclass_correlation(residuals: Floats, by_unit: sparse.csr_array, n_columns: int) -> float:
    """The share of the residuals' variance that the rows of a unit have in common.

    It lowers the error of a covariate that varies within units, as in a before-and-after study,
    and raises that of one which does not. ``n_columns`` is that of the design.
    """
    sizes, total = by_unit.sum(axis=1), residuals @ residuals
    freedom_within = len(residuals) - len(sizes) - (n_columns - 1)
    if freedom_within < 1 or total == 0:
        return 0.0
    within = total - np.sum((by_unit @ residuals) ** 2 / sizes)
    return float(
        np.clip(1 - within / freedom_within / (total / (len(residuals) - n_columns)), 0, 1)
    )


def _typical_effects(effects: Floats, errors: Floats, membership: Floats) -> tuple[Floats, Floats]:
    """The typical effect of each part's block, and its standard error: (n_terms, n_parts)."""
    typical, typical_errors = np.empty((2, *effects.shape))
    for parts in membership.T > 0:
        own = effects[:, parts], errors[:, parts] + 1e-300
        typical[:, parts], typical_errors[:, parts] = _mode(*own)
    return typical, typical_errors


def _mode(estimates: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """For each row, the peak of the estimates nearest to their median, and its standard error.

    The median itself would be pulled aside if many parts changed in the same direction. The peak
    is found by the mean-shift iteration. Both results have shape (n_rows, 1).
    """
    mode = np.median(estimates, axis=1, keepdims=True)
    for _ in range(50):
        distances = (estimates - mode) / (_KERNEL_WIDTH * errors)
        # The small constant keeps the median where no estimate is near it.
        weights = np.exp(-(distances**2) / 2) / errors
        total = weights.sum(axis=1, keepdims=True) + 0.1 / np.median(errors, axis=1, keepdims=True)
        mode = mode + np.vecdot(weights, estimates - mode)[:, None] / total
    return mode, np.sqrt(np.sum((weights * errors) ** 2, axis=1, keepdims=True)) / total
