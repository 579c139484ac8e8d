"""Refusing responses that would give the stimulus away."""

import numpy as np

from skcompo._utils.checks.numbering import (
    FEWEST_ROWS,
    first_rows,
    is_constant_within,
    refuse_numbering,
)
from skcompo._utils.tables import column_names, is_frame
from skcompo._utils.typing import Floats, Integers, Table


def check_responses(
    responses: Floats, X: Table, columns: Integers, codes: Integers, groups: Integers | None
) -> None:
    """Raise if a response is a row number or, in a labelled table, describes the experiment.

    Parameters
    ----------
    responses : ndarray of shape (n_cells, n_responses)
        With gaps as NaN or inf.
    X, columns
        The table that they were read from, and their positions in it.
    codes, groups : ndarray of shape (n_cells,)
        The number of each cell's input, and of its group if there are groups.
    """
    names, head = column_names(X, columns), first_rows(responses)
    is_whole = ((head == np.rint(head)) | np.isnan(head)).all(axis=0)
    way_out = "If it is a response, such as a rank, standardise it."
    with np.errstate(invalid="ignore"):
        refuse_numbering(responses, head, is_whole, names, way_out, codes)
    if not is_frame(X) or len(codes) < 2 * FEWEST_ROWS:
        return
    suspects = np.flatnonzero(is_whole | is_constant_within(head, codes[: len(head)]))
    faults = {k: _experimental_role(responses[:, k], codes, groups) for k in suspects}
    faults = {k: fault for k, fault in faults.items() if fault}
    if 0 < len(faults) < len(names):  # If every column is like that, it is a noiseless channel.
        k = min(faults)
        raise ValueError(
            f"Column {names[k]!r} of X {faults[k]}, so it would give the stimulus away. Drop it. "
            "If it really is a response, pass X as an array, without labels."
        )


def _experimental_role(column: Floats, codes: Integers, groups: Integers | None) -> str | None:
    """What a response column says about the experiment, if it is too regular to be measured."""
    present = np.isfinite(column)
    values, levels, sizes = np.unique(column[present], return_inverse=True, return_counts=True)
    if not 2 <= len(values) <= present.sum() / 2:
        return None
    if is_constant_within(levels, codes[present]):
        return "has one value for each input, as a copy of y does"
    if np.any(values % 1):
        return None
    if groups is not None:
        own = groups[present]
        if is_constant_within(levels, own) and is_constant_within(own, levels):
            return "has one value for each group, as a copy of groups does"
    is_in_runs = np.count_nonzero(np.diff(levels)) == len(values) - 1
    is_numbered = np.ptp(values) == len(values) - 1 and sizes.min() > 1
    if (is_in_runs or is_numbered) and is_constant_within(codes[present], levels):
        return (
            "numbers the cells, tracks or wells, and each number has one input. (If a cell has "
            "several rows, pivot the table to one row a cell.) It is no measurement"
        )
    return None
