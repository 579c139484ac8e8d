"""The model of the amounts, which both densities share.

Divide each amount by its row's level and by what the covariates predict, and take the Box-Cox
transform. These *deviations* are Gaussian, and at a positive power they are confined to positive
amounts. The precision matrix of that Gaussian is the network.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skcompo._density.fitting.gaussian import Moments, Network
from skcompo._density.observation.entries import ObservedTable
from skcompo._density.observation.posterior import Posterior, level_weights
from skcompo._utils.typing import Floats, Integers


class SolverOptions(NamedTuple):
    tol: float
    max_iter: int
    n_jobs: int | None = None
    verbose: int = 0


class Batch(NamedTuple):
    """Rows that go through the E-step together. The batches of a group share their cavities."""

    rows: Integers
    group: int
    design: Floats  # These rows of the table's design.
    row_weights: Floats  # Their weights, which sum to 1 over the table.
    coef: Floats  # The coefficients that the posterior's offsets were made with.
    posterior: Posterior

    def about(self, coef: Floats, weights: Floats, membership: Floats) -> Posterior:
        """The posterior as closed deviations from other coefficients, under these level weights."""
        change = coef - self.coef
        shifted = self.posterior.add_to_offsets(change if len(coef) == 1 else self.design @ change)
        return shifted.closed(weights, membership)


@dataclass(frozen=True)
class EMState:
    """What expectation-maximisation carries from one round to the next.

    Attributes
    ----------
    batches : list of Batch
    prior_means : ndarray of shape (n_parts,)
        The log amounts on which the prior of the means is centred.
    variances, cavities : ndarray of shape (n_groups, n_parts)
        Each group's mean posterior variances, and its cavity precisions.
    boundary_sites : ndarray of shape (n_parts,), optional
        As in ``Boundaries``.
    extra_step, gains
        As ``newton_extra`` last returned them.
    change : float
        How far the last round moved the model, in standard units.
    log_likelihood : float
        For each row and up to a constant, if the last round was asked for it.
    """

    batches: list[Batch]
    prior_means: Floats
    variances: Floats
    cavities: Floats
    boundary_sites: Floats | None = None
    extra_step: Floats | None = None
    gains: Floats | float = 1.0
    change: float = np.inf
    log_likelihood: float = np.nan


@dataclass(frozen=True)
class AmountModel:
    """The model of one table's amounts, with the state from which its fit can go on.

    Attributes
    ----------
    table : ObservedTable
    power : float
    coef : ndarray of shape (n_columns_of_design, n_parts)
        ``table.design @ coef`` is each row's typical log amounts.
    moments : Moments
        From the last E-step.
    network : Network
        From the last M-step.
    state : EMState or None
        None for an exact table, which needs no E-step.
    """

    table: ObservedTable
    power: float
    coef: Floats
    moments: Moments
    network: Network
    state: EMState | None = None
    n_iter: int = 0
    converged: bool = True

    @cached_property
    def level_weights(self) -> Floats:
        return level_weights(self.coef[0], self.power, self.table.membership)

    def posterior(self) -> Posterior:
        """Of all the rows, in their order."""
        table, closure = self.table, (self.level_weights, self.table.membership)
        if self.state is None:
            return Posterior.guess(table.entries, table.design @ self.coef, self.power, *closure)
        batches = self.state.batches
        joined = Posterior.concatenate([batch.about(self.coef, *closure) for batch in batches])
        return joined.take(np.argsort(np.concatenate([batch.rows for batch in batches])))

    def expected_shares(self) -> Floats:
        """The closed rows of a table of one block, at their posterior means."""
        if self.state is None:
            return self.table.entries.values
        return softmax(self.posterior().log_amounts(), axis=1)


def anchor_weights(membership: Floats, unknown: Floats) -> Floats:
    """Weights that define each block's level by its well-known parts: shape (n_parts, n_blocks).

    Any level gives the same ratios. This one keeps the noise of rare parts out of the others.
    """
    weights = membership * ((1 - unknown) ** 2 + 1e-6)[:, None]
    return weights / weights.sum(axis=0)
