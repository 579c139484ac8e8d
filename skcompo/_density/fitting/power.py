"""Choosing the power of the max-ent density, by the likelihood of the table.

The search starts at 1/8 and walks, by factors of 2, for as long as the likelihood rises. Each
candidate has a strong ridge, which allows for the main correlations and leaves little to overfit.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import softmax

from skcompo._density.family.kernels import interval_moments
from skcompo._density.family.linalg import canonical_order, invert_positive
from skcompo._density.family.structured import StructuredMatrix
from skcompo._density.fitting.em import em_round
from skcompo._density.fitting.likelihood import fit_boundaries
from skcompo._density.fitting.methods import (
    MOST_PARTS_WITH_PEAKS,
    SMALLEST_MEAN,
    ExactRows,
    try_pseudolikelihood,
)
from skcompo._density.fitting.model import AmountModel, SolverOptions
from skcompo._density.fitting.precision import Penalty
from skcompo._density.fitting.scatter import share_scatter
from skcompo._density.fitting.start import change_power, start_em
from skcompo._density.observation.entries import COUNT, EXACT, Entries, ObservedTable
from skcompo._utils.typing import Floats

POWERS = [2.0**-k for k in range(7)]
# The paper's power of 1 is kept unless another gains more than this many nats a part.
_MARGIN = 0.0125
# The walk ends after a step that gains less than this, in nats a part.
_NEGLIGIBLE_GAIN = 0.002
# The pseudolikelihood needs exact rows. Counts pass as exact if counting noise adds at most this
# mean variance to each part's logarithm.
_MOST_NOISE_FOR_PEAKS = 0.1
# ``_exact_likelihood`` treats each boundary by itself. With this few parts they interact, and it
# understates the likelihood at power 1.
_FEW_PARTS = 4
# The table is thinned to this many parts and entries, which is enough to tell the powers apart.
_MOST_PARTS = 64
_MOST_ENTRIES = 2**13
_MOST_EXACT_ENTRIES = 2**15
# Of EM, for each power.
_MOST_ROUNDS = 8
_OPTIONS = SolverOptions(tol=1e-4, max_iter=30)


def choose_power(table: ObservedTable, allow_peaks: bool) -> float:
    """The best of ``POWERS``. With ``allow_peaks``, power 1 may have several peaks."""
    is_direct = table.entries.are_exact and table.is_plain
    table = _thinned(table, _MOST_EXACT_ENTRIES if is_direct else _MOST_ENTRIES)
    ridge = min(4 * table.n_parts / table.n_rows, 100.0)
    if is_direct:
        logs, weights = np.log(table.entries.values), table.row_weights
        likelihood = cache(lambda at: _exact_likelihood(logs, weights, POWERS[at], ridge))
        best = _climb(likelihood)
        keeps_one = likelihood(best) - likelihood(0) <= _MARGIN
    else:
        likelihood = cache(_fitted_likelihood(table, Penalty(0.0, ridge)))
        best = _climb(likelihood)
        keeps_one = _is_one_within_margin(likelihood, best)
    power = float(POWERS[best])
    may_try = allow_peaks or table.n_parts <= _FEW_PARTS
    return (
        1.0 if keeps_one or (may_try and _pseudolikelihood_competes(table, power, ridge)) else power
    )


def _climb(likelihood: Callable[[int], float]) -> int:
    """The position in ``POWERS`` of a local maximum, by hill climbing from the middle one."""
    at = start = len(POWERS) // 2
    for step in (1, -1):
        gain = np.inf
        while 0 <= at + step < len(POWERS) and gain > _NEGLIGIBLE_GAIN:
            here = likelihood(at)
            gain = likelihood(at + step) - here
            at += step * (gain > 0)
        if at != start:
            break
    return at


def _is_one_within_margin(likelihood: Callable[[int], float], best: int) -> bool:
    """Whether the likelihood at power 1 is within ``_MARGIN`` of that at ``POWERS[best]``.

    Each fit starts from its neighbour's, so the powers in between are fitted in turn. The answer is
    False as soon as linear extrapolation from one of them puts power 1 outside the margin.
    """
    for at in reversed(range(best)):
        slope = (likelihood(best) - likelihood(at)) / (POWERS[at] - POWERS[best])
        if slope * (1 - POWERS[best]) > _MARGIN:
            return False
    return True


def _pseudolikelihood_competes(table: ObservedTable, rival: float, ridge: float) -> bool:
    """Whether the published estimator does as well as the best density at the ``rival`` power.

    It can find several peaks, which parts that exclude each other need. The rows must be all but
    exact.
    """
    entries, weights = table.entries, table.row_weights
    if not table.is_plain or table.n_parts > MOST_PARTS_WITH_PEAKS:
        return False
    noise = np.where(entries.kinds == COUNT, 1 / (entries.values + 1), entries.kinds != EXACT)
    if (weights @ noise).max() > _MOST_NOISE_FOR_PEAKS:
        return False
    rows = ExactRows.of(softmax(entries.rough_logs(), axis=1), weights)
    mean = np.maximum(rows.scatter.mean, SMALLEST_MEAN)
    boundaries = fit_boundaries(
        StructuredMatrix.of(rows.scatter.covariance).scaled(1 / mean), 0.01, 20
    )
    # There is nothing to gain if a log-concave density can match the data's spread in every
    # direction, and there are enough parts for ``_exact_likelihood`` to be accurate.
    if not boundaries.flat.size and table.n_parts > _FEW_PARTS:
        return False
    fit = try_pseudolikelihood(rows, ridge / 4, _OPTIONS, seed=0)
    if fit is None:
        return False
    likelihood = weights @ fit.density.log_density(rows.shares, None) / table.n_parts
    of_rival = _exact_likelihood(np.log(rows.shares), weights, rival, ridge)
    return bool(likelihood >= of_rival - _MARGIN)


def _fitted_likelihood(table: ObservedTable, penalty: Penalty) -> Callable[[int], float]:
    """The likelihood by a few rounds of EM, each candidate starting from its neighbour."""
    models: dict[int, AmountModel] = {}

    def likelihood(at: int) -> float:
        neighbour = models.get(at + 1) or models.get(at - 1)
        if neighbour is None:
            model = start_em(table, POWERS[at], _OPTIONS)
        else:
            model = change_power(neighbour, POWERS[at])
        found = -np.inf
        for _ in range(_MOST_ROUNDS):
            models[at] = model = em_round(model, penalty, _OPTIONS, with_likelihood=True)
            assert model.state is not None
            found, before = model.state.log_likelihood / table.n_parts, found
            if abs(found - before) < 2 * _NEGLIGIBLE_GAIN:
                break
        return found

    return likelihood


def _exact_likelihood(logs: Floats, weights: Floats, power: float, ridge: float) -> float:
    """The approximate mean log-likelihood of exact rows at this power, in nats per part.

    It is that of a Gaussian for the closed powers, with its correlations shrunk by ``ridge``, plus
    the Jacobian, plus each part's gain from truncation at 0. ``logs`` holds the log shares, of
    shape (n_rows, n_parts), and ``weights`` sum to 1.
    """
    powered = np.exp(power * logs)
    totals = np.einsum("ij->i", powered)
    scatter = share_scatter(powered / totals[:, None], weights)
    mean = np.maximum(scatter.mean, 1e-150)
    sd, n_parts = np.maximum(scatter.sd, 1e-4 * power * mean * (1 - mean) + 1e-154), len(mean)
    # Independent parts that are conditioned on their sum have about these correlations.
    normal = sd / np.linalg.norm(sd)
    constraint = np.outer(normal, normal)
    data = scatter.covariance / np.outer(sd, sd)
    own = 1 / np.maximum(1 - normal**2, 1 / 3)
    target = np.diag(own) - np.outer(own * normal, own * normal) / (own @ normal**2)
    precision, log_det = invert_positive((data + ridge * target) / (1 + ridge) + constraint)
    log_volume = log_det / 2 + np.log(sd).sum() - np.log(np.linalg.norm(sd))
    gaussian = -log_volume - (np.vdot(precision, data) + (n_parts - 1) * np.log(2 * np.pi)) / 2
    jacobian = (n_parts - 1) * np.log(power) + (power - 1) * np.sum(weights @ logs)
    jacobian -= n_parts * weights @ np.log(totals)
    return float(gaussian + jacobian + _gain_from_boundary(sd / mean).sum()) / n_parts


def _gain_from_boundary(variation: Floats) -> Floats:
    """How much likelier a truncated normal makes a positive variable than a normal does.

    ``variation`` is its SD over its mean. Above 1, the best truncated normal is an exponential.
    """
    known, gains = _boundary_gains()
    return np.interp(variation, known, gains, left=0) + np.log(np.maximum(variation, 1))


@cache
def _boundary_gains() -> tuple[Floats, Floats]:
    """For truncated normals: SD over mean, and the entropy below that of a normal."""
    cuts = np.sinh(np.linspace(-2.5, 4, 200))
    moments = interval_moments(-cuts, -0.5, 0.0, 60.0)
    entropy = moments.log_integral + cuts * moments.mean + (moments.variance + moments.mean**2) / 2
    gains = np.log(2 * np.pi * np.e * moments.variance) / 2 - entropy
    return np.sqrt(moments.variance) / moments.mean, gains


def _thinned(table: ObservedTable, most_entries: int) -> ObservedTable:
    """Evenly spaced parts and rows, chosen without regard to their order in the table."""
    kinds, values, membership = table.entries.kinds, table.entries.values, table.membership
    if kinds.size <= most_entries and table.n_parts <= _MOST_PARTS:
        return table
    shares = values if table.entries.are_exact else values * table.entries.detected()
    shares = shares / np.einsum("ij->i", shares)[:, None]
    mean = table.row_weights @ shares
    step = -(-table.n_parts // _MOST_PARTS)
    # Every block keeps its most abundant part, so that its level stays known.
    order = canonical_order(-mean)
    parts = np.concatenate([order[block[order] > 0][::step] for block in membership.T])
    weights = table.weights
    if len(weights) * len(parts) > most_entries:
        # Sort the rows by a pseudo-random projection that ignores the order of the columns, and
        # take a systematic sample. Its offset is arbitrary, and keeps clear of ties.
        n_rows, order = most_entries // len(parts), canonical_order(shares @ np.cos(1e3 * mean))
        ends = np.cumsum(table.row_weights[order])
        weights = np.zeros(len(order))
        weights[order] = np.diff(np.floor(ends * n_rows + 0.4321), prepend=0)
    usable = (table.entries.detected()[:, parts] @ membership[parts]).min(axis=1) > 0
    rows = np.flatnonzero(usable & (weights > 0))
    if len(rows) < 2:
        return table
    entries = Entries(kinds[rows][:, parts], values[rows][:, parts])
    return ObservedTable(entries, weights[rows], table.terms[rows], membership[parts])
