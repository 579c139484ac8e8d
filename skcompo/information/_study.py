"""A ChannelCapacity together with its data: which cells can be used, and running its method."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from skcompo._utils.labels import dose_order, show_label
from skcompo._utils.study_design import count_units
from skcompo._utils.typing import Booleans, Floats, Integers, Table
from skcompo.information._cells import Cells, read_cells, warn_user
from skcompo.information._estimate import CapacityEstimate
from skcompo.information._gap_matching import match_gaps
from skcompo.information._gaps import (
    check_no_column_is_empty,
    check_times_are_shared,
    explain_gaps,
    interpolate_gaps,
    usable_rows,
    warn_if_dropped,
)
from skcompo.information._heldout import estimate_held_out
from skcompo.information._params import CapacityParams, check_params, read_params
from skcompo.information._scoring import offers_folds
from skcompo.information._slemi import estimate_in_sample
from skcompo.information._user_classifier import takes_labels

# With fewer cells an input than this, estimates are off by a tenth of a bit or more.
_FEW_CELLS = 50
# A stimulus with over this many numeric levels, of which at least three have under five cells, is
# probably a rounded measurement.
_MANY_LEVELS, _RARE_LEVEL_CELLS, _SEVERAL_RARE_LEVELS = 10, 5, 3
# An input that is missing at a larger share of the side values lowers the estimates noticeably.
_MAX_UNTESTED_SHARE = 0.1


@dataclass(frozen=True)
class CapacityStudy:
    """A checked estimator with its data.

    Attributes
    ----------
    params : CapacityParams
    cells : Cells
        The distinct cells, which still have their gaps.
    dose_order : ndarray of shape (n_inputs,)
    n_rows : int
        The rows of the user's table, copies included.
    """

    params: CapacityParams
    cells: Cells
    dose_order: Integers
    n_rows: int

    def usable_rows(
        self, *response_sets: Integers, fewest: int = 2, purpose: str = "", warn: bool = True
    ) -> Integers:
        """The cells that ``nan_policy`` keeps for each of these sets of responses, or for all.

        Raises an error that says why, if some input is left with under ``fewest`` cells or groups.
        """
        cells, policy = self.cells, self.params.nan_policy
        is_usable = np.ones(len(cells.codes), dtype=bool)
        if not np.isfinite(cells.X).all():
            for own in [cells.with_responses(each) for each in response_sets] or [cells]:
                is_usable &= usable_rows(own.X, own.layout, policy)
            if response_sets:
                cells = cells.with_responses(np.unique(np.concatenate(response_sets)))
        if policy == "omit" and not is_usable.any():
            check_no_column_is_empty(cells.X, cells.layout)
        rows = np.flatnonzero(is_usable)
        self._check_enough(cells, is_usable, fewest, purpose)
        if warn:
            warn_if_dropped(cells, ~is_usable, policy)
            self._warn_if_small(np.bincount(cells.codes[rows]))
        return rows

    def _check_enough(self, cells: Cells, is_usable: Booleans, fewest: int, purpose: str) -> None:
        classes, unit = cells.classes, "cell" if cells.groups is None else "group"
        groups = None if cells.groups is None else cells.groups[is_usable]
        units = count_units(cells.codes[is_usable], groups, len(classes))
        if units.min() >= fewest:
            return
        x = units.argmin()
        found = f"Input {show_label(classes[x])} has {units[x]} {unit}(s)"
        needed = f"at least {fewest} are needed{purpose}"
        if cells.units_per_input[x] >= fewest:
            cures = explain_gaps(cells.X[~is_usable], cells.layout, self.params.nan_policy)
            raise ValueError(f"{found} after rows with gaps are dropped, and {needed}. {cures}")
        n_rare = np.sum(cells.counts < _RARE_LEVEL_CELLS)
        is_many = classes.dtype.kind in "fiu" and len(classes) > _MANY_LEVELS
        if is_many and n_rare >= _SEVERAL_RARE_LEVELS:
            raise ValueError(
                f"y looks continuous, though rounded: {n_rare} of its {len(classes)} values occur "
                f"in under {_RARE_LEVEL_CELLS} cells, and input {show_label(classes[x])} in too "
                "few to analyse. Bin it, with pandas.qcut for example, or leave out rare inputs."
            )
        raise ValueError(
            f"{found}{self._copies_note}, and {needed}. Leave that input out, or add {unit}s to it."
        )

    def _warn_if_small(self, counts: Integers) -> None:
        if counts.min() < _FEW_CELLS:
            warn_user(
                f"Input {show_label(self.cells.classes[counts.argmin()])} has only {counts.min()} "
                f"cells{self._copies_note}. With fewer than {_FEW_CELLS} an input, the estimates "
                "can be biased either way: check them with permutation_test."
            )

    @property
    def _copies_note(self) -> str:
        return ", not counting copies" if len(self.cells.codes) < self.n_rows else ""

    def complete_cells(self) -> Cells:
        """The cells that ``nan_policy`` keeps, with their gaps filled if it says so."""
        rows = self.usable_rows()
        cells = self.cells if len(rows) == len(self.cells.codes) else self.cells.take(rows)
        return fill_gaps(cells) if self.params.nan_policy == "interpolate" else cells


def read_study(
    estimator: Any,
    X: Table,
    y: Any,
    groups: Any,
    only: dict[str, Any] | None = None,
    relabel: Callable[[Cells], Cells] | None = None,
) -> CapacityStudy:
    """Check a ChannelCapacity and its data. The estimator learns the names of X's columns.

    ``only`` is as in ``read_table``. ``relabel`` may give the cells other times and markers than
    their column labels do.
    """
    check_params(estimator)
    cells = read_cells(estimator, X, y, groups, estimator.side_variables, only)
    cells = cells if relabel is None else relabel(cells)
    params, n_rows = read_params(estimator, cells), len(cells.codes)
    if not wants_frame(params.classifier, cells.layout.names):
        cells = replace(cells, frame=None)
    usable_rows(cells.X, cells.layout, params.nan_policy)  # Raises, with the user's row numbers.
    cells = cells.independent()
    if params.nan_policy == "interpolate" and not np.isfinite(cells.X).all():
        check_times_are_shared(cells.X, cells.layout)
        cells = match_gaps(cells, params.seed)
    return CapacityStudy(params, cells, dose_order(cells.classes, y), n_rows)


def wants_frame(classifier: Any, names: list[Any] | None) -> bool:
    """Whether to give the classifier a DataFrame of the responses, where X is one."""
    return not offers_folds(classifier) and takes_labels(classifier, names)


def fill_gaps(cells: Cells) -> Cells:
    """Interpolate. A series that has no value yet gets the median of the other cells."""
    if np.isfinite(cells.X).all():
        return cells
    filled = interpolate_gaps(cells.X, cells.layout)
    for column in filled.T:
        is_known = np.isfinite(column)
        if not is_known.all():
            column[~is_known] = np.median(column[is_known]) if is_known.any() else 0
    return cells.with_numbers(filled)


def estimate_capacity(
    params: CapacityParams, cells: Cells, *, pcd: bool = True, refit: bool = False
) -> CapacityEstimate:
    """Run the method. ``pcd`` and ``refit`` say whether costly parts of the result are wanted."""
    if params.method == "slemi":
        return estimate_in_sample(params, cells, pcd=pcd)
    return estimate_held_out(params, cells, refit=refit)


def warn_unless_converged(converged: bool, params: CapacityParams) -> None:
    if not converged:
        warn_user(
            "The search for the best input distribution did not converge in "
            f"max_iter={params.max_iter} steps, so the information may be too low. Raise max_iter "
            "or tol.",
            ConvergenceWarning,
        )


def warn_if_untested(shares: Floats | None, classes: NDArray[Any]) -> None:
    """``shares`` are each input's share of the side values at which it was not applied."""
    if shares is not None and shares.max() > _MAX_UNTESTED_SHARE:
        warn_user(
            f"Input {show_label(classes[shares.argmax()])} was hardly ever applied at the side "
            f"values of {shares.max():.0%} of the cells. No information is credited for it there, "
            "so the estimates may be far too low. Keep to the side values that had every input."
        )
