"""The time points of a curve."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.labels import as_objects, dose_order, encode_labels, show_label
from skcompo._utils.times import number_repeats, read_column_times, read_times, times_or_order
from skcompo._utils.typing import Floats, Integers, Table
from skcompo.information._cells import Cells
from skcompo.information._inference.intervals import response_columns
from skcompo.information._layout import Layout


class TimeAxis:
    """The time points of a curve, from the argument ``times`` or from the labels of X.

    After ``learn``, ``labels`` holds the times in order and ``points`` the responses at each.
    """

    labels: NDArray[Any]
    points: list[Integers]

    def __init__(self, X: Table, times: Any) -> None:
        self.X, self.times = X, times
        self.selections = None
        if isinstance(times, Mapping):
            self.selections = {f"times[{show_label(key)}]": own for key, own in times.items()}

    def learn(self, cells: Cells) -> Cells:
        """Find the time points, and return the cells with a layout that has those times."""
        layout = cells.layout
        if self.selections is not None:
            self.labels, ranks, values = _sort_times(list(self.times))
            points = [
                response_columns(self.X, layout, own, what) for what, own in self.selections.items()
            ]
            self.points = [np.sort(points[k]) for k in np.argsort(ranks)]
            markers: Integers = np.zeros(cells.n_responses, dtype=np.intp)
            times: Floats = np.zeros(cells.n_responses)
            for columns, rank in zip(points, ranks, strict=True):
                markers[columns], times[columns] = np.arange(len(columns)), values[rank]
        else:
            if self.times is None:
                self.labels, ranks, values = self._read_labels(layout)
            else:
                self.labels, ranks, values = _sort_times(self._one_for_each_column(layout))
            self.points = [np.flatnonzero(ranks == rank) for rank in range(len(self.labels))]
            markers, times = number_repeats(ranks.tolist()), values[ranks]
            if self.times is None and layout.times is not None and not np.isnan(layout.times).any():
                return cells
        return replace(cells, layout=replace(layout, markers=markers, times=times))

    def _one_for_each_column(self, layout: Layout) -> Any:
        n_responses, shape = len(layout.responses), np.shape(self.times)
        if layout.cell_shape is not None and shape == layout.cell_shape[:1]:
            return np.repeat(self.times, layout.cell_shape[1])
        if shape != (n_responses,):
            wanted = f"{n_responses} response columns"
            wanted = wanted if layout.cell_shape is None else f"{layout.cell_shape[0]} frames"
            raise ValueError(
                f"times needs one entry for each of the {wanted}, and has the shape {shape}. In a "
                "table, repeat a time for the markers that share it."
            )
        return self.times

    def _read_labels(self, layout: Layout) -> tuple[NDArray[Any], Integers, Floats]:
        """As ``_sort_times``, for the times that the response columns' labels give."""
        if layout.names is None:
            assert layout.times is not None
            return _sort_times(layout.times.astype(int))
        names = [layout.names[position] for position in layout.responses]
        found = read_column_times(names, self.X, guess=True, strict=True)
        if found is not None and not np.isnan(found.times).any():
            values, first, ranks = np.unique(found.times, return_index=True, return_inverse=True)
            return found.labels[first], ranks, values
        if found is None and isinstance(names[0], tuple):
            raise ValueError(
                "The columns of X have several levels, and it is not clear which is the time. Name "
                "that level 'time', or pass times=X.columns.get_level_values(level)."
            )
        if found is not None and np.any(np.diff(found.times[~np.isnan(found.times)]) <= 0):
            timeless = show_label(names[np.isnan(found.times).argmax()])
            raise ValueError(
                f"Column {timeless} of X does not read as a time, and the others are not in order. "
                "Leave it out, name it in side_variables, or pass times."
            )
        rank_of = {name: rank for rank, name in enumerate(dict.fromkeys(names))}
        is_text = all(isinstance(name, str) for name in names)
        labels = np.array(list(rank_of)) if is_text else as_objects(rank_of)
        return labels, np.array([rank_of[name] for name in names]), np.arange(float(len(labels)))


def _sort_times(times: Any) -> tuple[NDArray[Any], Integers, Floats]:
    """The sorted distinct labels, each entry's rank among them, and their numeric values."""
    labels, codes = encode_labels(times, "times")
    is_declared = hasattr(times, "cat") or getattr(times, "ordered", False)
    stems, values = read_times(labels, guess=True, strict=not is_declared)
    has_digits = all(any(map(str.isdigit, str(label))) for label in labels)
    if is_declared or (has_digits and np.isnan(values).all()):  # Such as dates in text.
        values = np.argsort(dose_order(labels, times)).astype(float)
    elif np.isnan(values).any() or len(set(stems)) > 1:
        values[codes] = times_or_order(labels[codes], strict=True)
    order = np.argsort(values, kind="stable")
    return labels[order], np.argsort(order)[codes], values[order]
