"""What the network tools share: a table that is read once, and then refitted in any way.

They know a density only by ``fit`` and ``network_problem``.
"""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit
from scipy.stats import false_discovery_control
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from skcompo._utils.copies import find_copies
from skcompo._utils.extras import import_extra
from skcompo._utils.pipelines import fit_transformers, names_after, split_steps, unfitted_copy
from skcompo._utils.study_design import StudyDesign
from skcompo._utils.tables import as_table, take_rows
from skcompo._utils.typing import Floats, Integers, Table
from skcompo.exceptions import PoorFitWarning


@dataclass(frozen=True)
class Prepared:
    """A table's distinct rows after any preprocessing, and the density fitted to all of them."""

    density: Any
    problem: Any  # From ``density.network_problem``.
    names: NDArray[np.object_]
    design: StudyDesign
    rows: Integers  # Where the distinct rows are in X.


def prepare(estimator: Any, X: Table, design: StudyDesign) -> Prepared:
    """Fit a pipeline's transformers and its density once, so that refits have the same parts.

    If some rows are copies of others, they are dropped and the density is fitted again.
    """
    import_extra("pandas")  # The result needs it: fail now, not after the refits.
    transformers, density = split_steps(estimator)
    if not hasattr(density, "network_problem"):
        raise TypeError(
            f"{type(density).__name__} has no network. Pass a CompositionalMaxEnt or "
            "LogitNormalCompositional: bare, at the end of a Pipeline, or in a fitted search."
        )
    transformers, density = clone(transformers), unfitted_copy(density)
    table = as_table(fit_transformers(transformers, X)[-1])
    with warnings.catch_warnings():
        # That warning is about scores and draws, and not about the network.
        warnings.simplefilter("ignore", PoorFitWarning)
        problem = density.fit(table).network_problem(table)
        rows = np.flatnonzero(~find_copies(problem.rows_as_numbers(), design.conditions))
        if len(rows) < table.shape[0]:
            table = take_rows(table, rows)
            problem = density.fit(table).network_problem(table)
    return Prepared(density, problem, names_after(transformers, density), design.take(rows), rows)


def prepare_network(estimator: Any, X: Table, design: StudyDesign) -> Prepared:
    """As ``prepare``, for a table that has enough parts for a network."""
    prepared = prepare(estimator, X, design)
    if not prepared.problem.has_couplings:
        raise ValueError(
            f"X has {len(prepared.names)} parts. With three or fewer, every coupling is 0, so "
            "there is no network to resample. Look at interactions_ instead."
        )
    return prepared


def student_inference(
    estimates: Floats, errors: Floats, degrees_of_freedom: Floats | float, confidence: float
) -> dict[str, Floats]:
    """The columns ``lower``, ``upper``, ``p_value`` and ``q_value``.

    The false-discovery rate is controlled along the last axis.
    """
    margins = stdtrit(degrees_of_freedom, (1 + confidence) / 2) * errors
    p_values = 2 * stdtr(degrees_of_freedom, -np.abs(estimates) / errors)
    return {
        "lower": estimates - margins,
        "upper": estimates + margins,
        "p_value": p_values,
        "q_value": false_discovery_control(p_values, axis=-1),
    }


def warn_if_unconverged(n_unconverged: int, n_fits: int) -> None:
    if n_unconverged:
        warnings.warn(
            f"{n_unconverged} of {n_fits} refits did not converge. Raise the density's max_iter, "
            "or keep fewer parts.",
            ConvergenceWarning,
            stacklevel=4,
        )


def check_fraction(value: float, name: str, below: float = 1.0) -> None:
    if not 0 < check_scalar(value, name, Real) < below:
        raise ValueError(f"{name} must lie strictly between 0 and {below:g}, not {value!r}.")
