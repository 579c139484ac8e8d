"""Fitting the model of the amounts, by expectation-maximisation.

References
----------
Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
J R Stat Soc B 39:1.
"""

from dataclasses import replace

import numpy as np

from skcompo._density.fitting.acceleration import newton_extra
from skcompo._density.fitting.e_step import Expectations, e_step
from skcompo._density.fitting.gaussian import Network
from skcompo._density.fitting.model import AmountModel, EMState, SolverOptions
from skcompo._density.fitting.precision import Penalty, fit_network
from skcompo._density.observation.blocks import without_levels
from skcompo._density.observation.posterior import box_cox, inverse_box_cox
from skcompo._utils.parallel import count_progress
from skcompo._utils.typing import Floats

# The priors below count in full only for a part of which the data say nothing.
# Such a part gets half a row at its detection limit, as Jeffreys' prior would give it.
_PRIOR_ROWS_FOR_MEANS = 0.5
# Its effects are drawn towards 0, which keeps them finite if it is absent from a category.
_PRIOR_ROWS_FOR_EFFECTS = 0.5
# Nearly every fit has settled by then. The rest may be in a cycle, which is ended by halving the
# steps of the SDs and no longer lengthening those of the pairs.
_UNDAMPED_ROUNDS = 100
# Of a variance. The correction is of first order, so it is not trusted beyond this.
_MOST_INFLATION = 0.25
# The largest change among many pairs is about this many times a typical one.
_LARGEST_OVER_TYPICAL = 5
# In SDs. The prior on a mean adds to the variance as if it were at most this far away.
_FURTHEST_PRIOR = 5


def fit_model(
    model: AmountModel, penalty: Penalty, options: SolverOptions, polish: bool = True
) -> AmountModel:
    """Iterate until the model settles.

    The rounds stop when one changes the model by ``3 * sqrt(tol)`` in standard units, where it
    gains about ``10 * tol`` nats a part. Without ``polish``, a lasso's last M-step is left as
    rough as the others, which is enough for a resample.
    """
    n_iter, converged = 0, True
    if model.state is not None:
        for n_iter in count_progress(options.max_iter, options.verbose, "EM rounds"):
            sd, model = model.network.sd, replace(model, moments=model.moments.without_matrices())
            is_damped = n_iter > _UNDAMPED_ROUNDS
            model = em_round(model, penalty, options, lengthen=not is_damped)
            if is_damped:
                model = replace(
                    model, network=model.network.with_sd(np.sqrt(sd * model.network.sd))
                )
            assert model.state is not None
            if converged := n_iter > 1 and model.state.change <= 3 * options.tol**0.5:
                break
    network = model.network
    if polish or not penalty.lasso or model.state is None:
        network = fit_network(model.moments, penalty, network, options.tol, options.max_iter)
    n_iter, converged = max(n_iter, network.n_iter), converged and network.converged
    return replace(model, network=network, n_iter=n_iter, converged=converged)


def em_round(
    model: AmountModel,
    penalty: Penalty,
    options: SolverOptions,
    with_likelihood: bool = False,
    lengthen: bool = False,
) -> AmountModel:
    """One E-step and one M-step.

    The likelihood is that of the model before them. ``lengthen`` is as in ``fit_network``.
    """
    state, expected = e_step(
        model, options.n_jobs, for_lasso=bool(penalty.lasso), with_likelihood=with_likelihood
    )
    return _m_step(model, state, expected, penalty, options, lengthen)


def _m_step(
    model: AmountModel,
    state: EMState,
    expected: Expectations,
    penalty: Penalty,
    options: SolverOptions,
    lengthen: bool,
) -> AmountModel:
    """Refit the coefficients and the network to the expectations."""
    power, old, membership = model.power, model.network, model.table.membership
    step, from_prior = _coefficient_step(model, state, expected)
    inflation = _variance_inflation(old, expected.moments.unknown)
    moments = replace(expected.moments, extra_variances=from_prior - inflation)
    rough = 100 * options.tol, options.max_iter
    network = fit_network(moments, penalty, old, *rough, is_final=False, lengthen=lengthen)
    # Less the shift that the model puts down to the levels, each part's step is its own gradient.
    slopes = old.level_slopes
    own_step = step - step @ slopes @ np.linalg.solve(membership.T @ slopes, membership.T)
    # In standard units, a complete table has an information of 1 a row for each of these steps.
    sd = np.sqrt(np.diag(moments.covariance)) + 1e-100
    steps = np.vstack([own_step / sd, np.sqrt(2) * np.log(network.sd / old.sd)])
    change = _size_of_change(steps, sd, old, network)

    strengths = _acceleration_strengths(moments.unknown, power * sd)
    extra, gains = newton_extra(steps, expected.products, strengths, state.extra_step, state.gains)
    step += without_levels(gains * extra[:-1] * sd, expected.anchors, membership)
    network = network.with_sd(network.sd * np.exp(gains * extra[-1] / np.sqrt(2)))
    if power:  # From deviations to logarithms. No step takes away more than half of an amount.
        step = inverse_box_cox(np.maximum(step, -0.5 / power), power)
    state = replace(state, extra_step=extra, gains=gains, change=change)
    return replace(model, coef=model.coef + step, moments=moments, network=network, state=state)


def _variance_inflation(network: Network, unknown: Floats) -> Floats:
    """What a penalty on correlations adds to each variance in one round.

    Such a penalty weakens as the variances grow. Where the data say little about a part, that would
    add up round after round. The last factor is 0 for an exact part, and soon rises to 1.
    """
    share = np.minimum(network.trace_deficit / network.precision.diag, _MOST_INFLATION)
    return network.sd**2 * share * (1 - (1 - unknown) ** 4)


def _size_of_change(steps: Floats, sd: Floats, old: Network, new: Network) -> float:
    """The root mean square of the parts' steps, or the like for the pairs if that is larger."""
    # A part that defines the level has almost no variance, so its step is scaled by the model's SD.
    of_coefficients = np.sum((steps[:-1] * np.minimum(sd / old.sd, 1)) ** 2)
    of_parts = np.sqrt((of_coefficients + np.sum(steps[-1] ** 2)) / len(sd))
    paired = np.union1d(old.correlation.paired, new.correlation.paired)
    of_pairs = new.correlation.submatrix(paired) - old.correlation.submatrix(paired)
    if new.lengthening is not None:  # Like the parts' steps, these are measured as plain EM's.
        of_pairs /= np.outer(new.lengthening[paired], new.lengthening[paired])
    return float(
        max(of_parts, np.abs(of_pairs, out=of_pairs).max(initial=0) / _LARGEST_OVER_TYPICAL)
    )


def _acceleration_strengths(unknown: Floats, variation: Floats) -> Floats:
    """From 0 to 1 for each part. ``variation`` is the SD of its powered share over the mean.

    EM is quick enough for a part that is less than a fifth unknown. And as the variation nears 1,
    the density stops following the variance, so Newton's step would overshoot.
    """
    return np.minimum(5 * unknown, 1) * np.clip(3 * (0.9 - variation), 0, 1)


def _coefficient_step(
    model: AmountModel, state: EMState, expected: Expectations
) -> tuple[Floats, Floats]:
    """The regression of the deviations on the design, with the rows of the priors.

    Also returns what the prior's rows add to each part's variance.
    """
    table, power = model.table, model.power
    levels = expected.anchors, table.membership
    prior_rows = np.full(len(model.coef), _PRIOR_ROWS_FOR_EFFECTS)
    prior_rows[0] = _PRIOR_ROWS_FOR_MEANS
    weights = np.outer(prior_rows, expected.moments.unknown / table.n_rows)
    to_prior = -model.coef
    to_prior[0] += state.prior_means
    to_prior = without_levels(to_prior, *levels)
    to_prior[1:] = np.sign(to_prior[1:]) * box_cox(np.abs(to_prior[1:]), power)
    step = without_levels((expected.regression + weights * to_prior) / (1 + weights), *levels)
    distances = box_cox(np.minimum(to_prior[0], _FURTHEST_PRIOR * model.network.sd), power)
    return step, weights[0] * distances**2
