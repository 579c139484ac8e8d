"""The cells of a study, as the solvers see them."""

import sys
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.checks import check_responses
from skcompo._utils.copies import find_copies, join_relatives
from skcompo._utils.labels import show_label
from skcompo._utils.rows import read_groups, read_labels
from skcompo._utils.study_design import StudyDesign, count_units
from skcompo._utils.tables import is_frame, take_columns, take_rows
from skcompo._utils.typing import Floats, Integers, Table
from skcompo.information._layout import Layout, ResponseArray, flatten_tracks, read_table

# Time and memory grow with the pairs of inputs.
_MAX_INPUTS = 500
# A y with under two cells per distinct value is refused as continuous if it is fractional, or if it
# has more distinct values than this.
_MANY_INPUTS = 20


@dataclass(frozen=True)
class Cells:
    """The cells of a study as numbers, with a row for each.

    Attributes
    ----------
    X : ndarray of shape (n_cells, n_responses + n_side_columns)
        The responses, and after them the encoded side variables.
    layout : Layout
        Which of the user's columns those are.
    codes : ndarray of shape (n_cells,)
        The position of each cell's input in ``classes``.
    classes : ndarray of shape (n_inputs,)
    groups : ndarray of shape (n_cells,) or None
    rows : ndarray of shape (n_cells,)
        The positions of the cells in the user's table.
    frame : DataFrame or None
        The same responses with their labels, for a classifier that can use those.
    """

    X: Floats
    layout: Layout
    codes: Integers
    classes: NDArray[Any]
    groups: Integers | None
    rows: Integers
    frame: Table = None

    @property
    def n_responses(self) -> int:
        return len(self.layout.responses)

    @property
    def side(self) -> Integers:
        """The positions of the encoded side variables among the columns of ``X``."""
        return np.arange(self.n_responses, self.X.shape[1])

    @property
    def counts(self) -> Integers:
        return np.bincount(self.codes, minlength=len(self.classes))

    @property
    def units_per_input(self) -> Integers:
        """How many groups each input has, or cells if there are no groups."""
        return count_units(self.codes, self.groups, len(self.classes))

    @property
    def design(self) -> StudyDesign:
        return StudyDesign(self.codes, self.groups)

    @property
    def wells(self) -> Integers | None:
        """Each cell's well, which here means its combination of group and input.

        A group with one input is one well, and a replicate with several inputs is several. The
        numbering does not depend on the labels of the inputs.
        """
        return None if self.groups is None else self.design.blocks

    def table_of(self, rows: Integers) -> Table:
        """A new table of these cells, for a classifier."""
        if self.frame is not None:
            return take_rows(self.frame, rows)
        return ResponseArray.of(self.X.take(rows, axis=0), self.layout)

    def independent(self) -> "Cells":
        """Each distinct cell once, and in one group with those that share some of its track.

        A cell repeats an earlier one even if their side variables differ.
        """
        is_copy = find_copies(self.X, self.codes)
        if len(self.side):
            is_copy |= find_copies(self.X[:, : self.n_responses], self.codes)
        cells = self.take(np.flatnonzero(~is_copy)) if is_copy.any() else self
        tracks = cells.X.take(np.concatenate(cells.layout.series()), axis=1)
        return replace(cells, groups=join_relatives(tracks, cells.codes, cells.groups))

    def take(self, rows: Integers) -> "Cells":
        return replace(
            self,
            X=self.X[rows],
            codes=self.codes[rows],
            groups=None if self.groups is None else self.groups[rows],
            rows=self.rows[rows],
            frame=None if self.frame is None else take_rows(self.frame, rows),
        )

    def with_responses(self, columns: Integers) -> "Cells":
        """Only these responses, and every side variable."""
        return replace(
            self,
            X=self.X.take(np.concatenate([columns, self.side]), axis=1),
            layout=self.layout.with_responses(columns),
            frame=None if self.frame is None else take_columns(self.frame, columns),
        )

    def with_numbers(self, X: Floats) -> "Cells":
        """The same cells and columns with other values, in the frame too."""
        return replace(self, X=X, frame=None if self.frame is None else frame_like(self.frame, X))

    def with_features(self, features: Floats) -> "Cells":
        """The same cells with these features in place of their responses and side variables."""
        columns, no_times = np.arange(features.shape[1]), np.full(features.shape[1], np.nan)
        layout = Layout(None, len(columns), columns, columns[:0], [], {}, columns, no_times)
        return replace(self, X=features, layout=layout, frame=None)

    def side_as_responses(self) -> "Cells":
        """The same cells with the side variables as their only responses, for the side model."""
        return self.with_features(self.X[:, self.side])


def read_cells(
    estimator: Any,
    X: Table,
    y: Any,
    groups: Any,
    side_variables: Any,
    only: dict[str, Any] | None = None,
) -> Cells:
    """Read and check the user's arguments. The cells still have their gaps and copies.

    ``only`` maps names of arguments to selections of columns, and other responses are not read.
    """
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    numbers, layout = read_table(estimator, X, side_variables, only=only)
    X, _ = flatten_tracks(X)
    classes, codes = read_labels(y, "y", X)
    group_codes = read_groups(groups, "groups", X)
    if len(classes) < 2:
        raise ValueError(
            f"y holds one class only, the input {show_label(classes[0])}. Information needs at "
            "least two inputs to tell apart."
        )
    fractional = classes.dtype.kind == "f" and np.any(classes % 1)
    if (fractional or len(classes) > _MANY_INPUTS) and len(classes) > len(codes) / 2:
        raise ValueError(
            f"Unknown label type: y looks continuous, with {len(classes)} distinct values in "
            f"{len(codes)} cells. The stimulus must take a few levels: bin it, with pandas.qcut "
            "for example."
        )
    if len(classes) > _MAX_INPUTS:
        raise ValueError(
            f"y has {len(classes)} inputs, and at most {_MAX_INPUTS} are supported. If it is "
            "continuous, bin it."
        )
    check_responses(numbers[:, : len(layout.responses)], X, layout.responses, codes, group_codes)
    frame = response_frame(X, layout)
    return Cells(numbers, layout, codes, classes, group_codes, np.arange(len(codes)), frame)


def response_frame(X: Table, layout: Layout) -> Table:
    """The responses as a DataFrame, if X is one that a classifier can take, or else None."""
    if layout.names is None or len(layout.side) or not is_frame(X):
        return None
    return take_columns(X, layout.responses)


def frame_like(frame: Table, numbers: Floats) -> Table:
    """A pandas or polars frame with the labels of this one, and other values."""
    if hasattr(frame, "iloc"):
        return type(frame)(numbers, index=frame.index, columns=frame.columns)
    return type(frame)(numbers, schema=frame.columns, orient="row")


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep in this package the call is."""
    level = 1
    while sys._getframe(level).f_globals.get("__name__", "").startswith("skcompo."):
        level += 1
    warnings.warn(message, category, stacklevel=level + 1)
