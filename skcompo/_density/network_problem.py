"""The one interface through which the network tools use a density."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skcompo._density.fitting.em import fit_model
from skcompo._density.fitting.gaussian import has_couplings
from skcompo._density.fitting.model import SolverOptions
from skcompo._density.fitting.penalty import choose_alpha, selecting_lasso
from skcompo._density.fitting.precision import Penalty
from skcompo._density.fitting.start import start_model
from skcompo._density.observation.entries import ObservedTable
from skcompo._density.uncertainty.changes import Departures
from skcompo._density.uncertainty.edges import (
    EdgeEstimates,
    estimate_edges,
    fit_unshrunk,
)
from skcompo._density.uncertainty.effects import effect_errors, log_fold_changes
from skcompo._density.uncertainty.units import summing_matrix
from skcompo._utils.typing import Floats, Integers

# Resamples are solved no more finely than this, which is still far below their own noise.
_RESAMPLE_TOLERANCE = 2e-5


@dataclass(frozen=True)
class NetworkProblem:
    """A table as a density has read it, with the settings that stay fixed in every refit.

    A refit starts afresh from its own rows, so it learns nothing of the network from the others.

    Attributes
    ----------
    table : ObservedTable
    power : float
    given_alpha : float or None
        None for "auto".
    l1_ratio : float
    options : SolverOptions
    """

    table: ObservedTable
    power: float
    given_alpha: float | None
    l1_ratio: float
    options: SolverOptions

    @property
    def n_rows(self) -> int:
        return len(self.table.weights)

    @property
    def has_couplings(self) -> bool:
        return has_couplings(self.table.n_parts)

    @property
    def fit_size(self) -> float:
        """About how many arithmetic operations one fit takes."""
        n_rows, n_parts = self.table.entries.kinds.shape
        n_rounds = 1 if self.table.entries.are_exact else 20
        return n_rounds * n_parts * (n_rows * (n_parts + 100) + 2.0 * n_parts * (n_parts + 150))

    def rows_as_numbers(self) -> Floats:
        """Two rows of this are equal only if they are the same in every part and covariate."""
        return np.hstack([self.table.entries.values, self.table.terms])

    def take(self, rows: Integers) -> Self:
        return replace(self, table=self.table.take(rows))

    def alpha(self) -> float:
        """The estimator's penalty for these rows."""
        if self.given_alpha is not None:
            return self.given_alpha
        return choose_alpha(start_model(self.table, self.power, self.options), self.l1_ratio)

    def selecting_lasso(self) -> float:
        """The L1 penalty that one pair is expected to pass by chance in these rows."""
        return selecting_lasso(self.table.n_rows, self.table.n_parts)

    def couplings(
        self, penalties: Sequence[tuple[float, float]], *, rough: bool = False
    ) -> tuple[list[Floats], int]:
        """The couplings for each (alpha, l1_ratio) in turn, and how many fits did not converge.

        ``rough`` is for resamples: it is quicker, and runs on one core.
        """
        options = self.options
        if rough:
            options = SolverOptions(max(options.tol, _RESAMPLE_TOLERANCE), options.max_iter, 1)
        has_lasso = any(l1_ratio for _, l1_ratio in penalties)
        model = start_model(self.table, self.power, options, for_lasso=has_lasso)
        couplings, n_unconverged = [], 0
        for alpha, l1_ratio in penalties:
            model = fit_model(model, Penalty.of(alpha, l1_ratio), options, polish=not rough)
            couplings.append(model.network.couplings())
            n_unconverged += not model.converged
        return couplings, n_unconverged

    def edge_estimates(self, units: Integers) -> EdgeEstimates:
        """Each pair's partial correlation without shrinkage. ``units`` group dependent rows."""
        return estimate_edges(fit_unshrunk(self.table, self.power, self.options), units)

    def departures(self, conditions: Integers, batches: Integers) -> Departures:
        """From one network for all the rows. Each condition and batch has abundances of its own."""
        indicators = [codes[:, None] == np.unique(codes)[1:] for codes in (conditions, batches)]
        table = replace(self.table, terms=np.hstack([self.table.terms, *indicators]))
        return Departures.of(fit_unshrunk(table, self.power, self.options), conditions, batches)

    def effects(self, units: Integers) -> tuple[Floats, Floats, Floats]:
        """The log fold changes, their errors and degrees of freedom: each (n_terms, n_parts)."""
        model = start_model(self.table, self.power, self.options, for_lasso=self.l1_ratio > 0)
        model = fit_model(model, Penalty.of(self.alpha(), self.l1_ratio), self.options)
        return log_fold_changes(model), *effect_errors(model, units)

    def fixed_by_terms(self, units: Integers) -> Integers:
        """The units whose own mean the covariates fit exactly, which leaves no residual."""
        totals = summing_matrix(units) @ self.table.design
        return np.flatnonzero(np.vecdot(totals, totals) > 0.999 * len(units) * np.bincount(units))
