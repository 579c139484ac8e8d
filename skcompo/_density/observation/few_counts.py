"""Scoring rows of very few counts, by averaging their probability over draws of the density.

Such a row leaves its level so uncertain that expectation propagation loses accuracy at high
powers. But it also rules out so little that most draws of the density could have given it.
"""

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from skcompo._density.observation.entries import COUNT, ObservedTable
from skcompo._utils.typing import Floats

# In nats. A smaller error is not worth the draws.
_NEGLIGIBLE_ERROR = 0.025
# In nats. A row that says more than this rules out all but a handful of the draws.
_MOST_INFORMATION = 10.0
# An average that rests on fewer effective draws than this cannot judge its own noise.
_FEWEST_DRAWS = 20


def propagation_errors(table: ObservedTable, power: float) -> Floats:
    """About how many nats too low each row's score is, or 0 if draws would not improve on it.

    The formula is fitted to Monte Carlo on 5 to 12 parts. It covers rows that are all counts.
    """
    depths = np.maximum(table.entries.values @ table.membership, 1)
    n_parts = table.membership.sum(axis=0)
    errors = power**2 / 4 * (1 / depths) @ n_parts
    information = np.log1p(depths / n_parts) @ n_parts / 2
    are_counts = (table.entries.kinds == COUNT).all(axis=1)
    return errors * ((errors > _NEGLIGIBLE_ERROR) & (information < _MOST_INFORMATION) & are_counts)


def average_over_draws(
    table: ObservedTable, effects: Floats, draws: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Each row's score, and the noise in it.

    Parameters
    ----------
    table : ObservedTable
        Of counts.
    effects : ndarray of shape (n_rows, n_parts)
        What the covariates add to each log amount.
    draws : ndarray of shape (n_draws, n_parts)
        Shares from the density, at Sobol points.
    weights : ndarray of shape (n_draws,)
        Their importance weights, which sum to 1.
    """
    counts, membership = table.entries.values, table.membership
    depths, draws = counts @ membership, np.maximum(draws, 1e-300)
    log_draws, log_weights = np.log(draws), np.log(np.maximum(weights, 1e-300))
    scores = gammaln(depths + membership.sum(axis=0)).sum(axis=1) - gammaln(counts + 1).sum(axis=1)
    n_effective = np.empty(len(counts))
    for rows in np.array_split(np.arange(len(counts)), -(-len(counts) * len(draws) // 2**21)):
        logs = counts[rows] @ log_draws.T + np.vecdot(counts[rows], effects[rows])[:, None]
        for parts, depth in zip(membership.T, depths[rows].T, strict=True):
            logs -= depth[:, None] * np.log(np.exp(effects[rows]) * parts @ draws.T)
        logs += log_weights
        scores[rows] += logsumexp(logs, axis=1)
        n_effective[rows] = 1 / np.sum(softmax(logs, axis=1) ** 2, axis=1)
    # Sobol points have about half the noise of random ones.
    return scores, np.where(n_effective > _FEWEST_DRAWS, n_effective**-0.5 / 2, np.inf)
