"""Choosing the penalty, and fitting the model of the amounts under it."""

from dataclasses import replace
from typing import NoReturn

import numpy as np
from scipy.special import ndtri

from skcompo._density.family.linalg import add_to_diagonal, cholesky, invert_positive
from skcompo._density.family.structured import StructuredMatrix
from skcompo._density.fitting.em import fit_model
from skcompo._density.fitting.gaussian import has_couplings
from skcompo._density.fitting.levels import complete_covariance
from skcompo._density.fitting.model import AmountModel, SolverOptions
from skcompo._density.fitting.precision import Penalty
from skcompo._density.fitting.start import start_model
from skcompo._density.observation.blocks import even_weights
from skcompo._density.observation.entries import ObservedTable
from skcompo._utils.typing import Floats


def fit_penalised(
    table: ObservedTable, power: float, alpha: float | None, l1_ratio: float, options: SolverOptions
) -> tuple[AmountModel, float]:
    """The fitted model, and its penalty. An ``alpha`` of None is chosen here."""
    model = start_model(table, power, options, for_lasso=l1_ratio > 0)
    if alpha == 0 and _is_singular(model):
        refuse_unpenalised(table)
    if alpha is None:
        alpha = choose_alpha(model, l1_ratio)
    if model.state is not None:
        model = replace(model, moments=model.moments.without_matrices())
    return fit_model(model, Penalty.of(alpha, l1_ratio), options), alpha


def choose_alpha(start: AmountModel, l1_ratio: float) -> float:
    """The automatic penalty, from a model with independent parts."""
    if l1_ratio > 0:
        return selecting_lasso(start.table.n_rows, start.table.n_parts) / l1_ratio
    return predictive_ridge(start)


def selecting_lasso(n_rows: float, n_parts: int) -> float:
    """The L1 penalty that one pair is expected to pass by chance, if no pair is linked."""
    return float(-ndtri(1 / max(n_parts * (n_parts - 1), 12)) / np.sqrt(n_rows))


def predictive_ridge(model: AmountModel) -> float:
    """The ratio of noise to signal in the correlations, which is the ridge that predicts best.

    ``model`` has independent parts. A few strong links hardly raise the average signal, and would
    be shrunk away, so the ridge is capped by ``_largest_ridge``.

    References
    ----------
    Schäfer and Strimmer (2005). A shrinkage approach to large-scale covariance matrix estimation
    and implications for functional genomics. Stat Appl Genet Mol Biol 4:32.
    """
    n_rows, reliability = model.table.n_rows, model.moments.reliability
    # Counting noise scales a pair's correlation, and its variance, by both parts' reliabilities.
    noise, attenuation = (np.sum(each) ** 2 - each @ each for each in (reliability, reliability**2))
    pairs = complete_covariance(model.moments, model.network.level_slopes, True)[1]
    np.fill_diagonal(pairs, 0)
    signal = n_rows * np.vdot(pairs, pairs) - noise * _unevenness(model)
    ratio = min(signal / attenuation, n_rows)  # No correlation is above 1.
    return float(1 / max(ratio, 1 / _largest_ridge(pairs, n_rows)))


def _largest_ridge(pairs: Floats, n_rows: float) -> float:
    """Three times the ridge that is best for normal data with many rows.

    That is ``N (N - 1) / n`` over the squared distance of the precision matrix from the identity,
    which strong links dominate. The distance is taken to be at least ``N - 1``. ``pairs`` is the
    correlation matrix with a diagonal of 0.
    """
    n_parts = len(pairs)
    ridge = 3 * n_parts / n_rows
    if ridge >= 1:  # The precision's eigenvalues are then below 2, so the distance is small.
        return ridge
    pilot = add_to_diagonal(pairs / (1 + max(ridge, 1e-8)), 1)
    departures = add_to_diagonal(invert_positive(pilot)[0], -1)
    return float(ridge / max(np.vdot(departures, departures) / (n_parts - 1), 1))


def _unevenness(model: AmountModel) -> float:
    """The factor by which noise rises because some rows say more than others, as deep ones do."""
    if model.state is None:
        return 1.0
    batches, cavities = model.state.batches, model.state.cavities
    shares = np.concatenate([batch.row_weights for batch in batches])
    unknown = np.concatenate([each.posterior.variances @ cavities[each.group] for each in batches])
    known = np.maximum(model.table.n_parts - unknown, 1e-3)
    return float(shares @ known**2 / (shares @ known) ** 2)


def _is_singular(model: AmountModel) -> bool:
    """Whether the rows fail to vary in some direction that their ratios could take."""
    table, membership = model.table, model.table.membership
    covariance = model.moments.covariance
    if not table.entries.are_exact:
        x = model.posterior().means
        covariance = x.T * table.row_weights @ x
    covariance = (
        StructuredMatrix.of(covariance).projected(membership, even_weights(membership)).dense
    )
    scale = np.diag(covariance).mean()
    shifted = add_to_diagonal(covariance + scale * membership @ membership.T, -1e-11 * scale)
    return len(table.weights) < table.n_parts or scale < 1e-24 or cholesky(shifted) is None


def refuse_unpenalised(table: ObservedTable) -> NoReturn:
    """Explain why a singular table cannot be fitted with ``alpha=0``."""
    cause = (
        f"{len(table.weights)} samples cannot determine {table.n_parts} parts"
        if len(table.weights) < table.n_parts
        else "a part is absent or constant, or follows exactly from other parts"
    )
    cure = "Regularise: use alpha='auto' or a positive alpha."
    if not has_couplings(table.n_parts):
        cure += " (With so few parts, that only puts a floor under the spreads.)"
    raise ValueError(f"With alpha=0 the likelihood has no maximum, because {cause}. {cure}")
