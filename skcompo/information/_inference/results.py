"""What the curve and resampling functions return. Inputs are always in dose order here."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.extras import import_extra
from skcompo._utils.storage import Stored
from skcompo._utils.typing import Booleans, Floats, Table

Value = TypeVar("Value", float, Floats)


@dataclass(frozen=True)
class Estimate(Stored, Generic[Value]):
    """A number, or an array of numbers, with its uncertainty.

    Attributes
    ----------
    value : float or ndarray
        The estimate from all the cells.
    standard_error : float or ndarray
        Its standard error.
    low, high : float or ndarray
        The ends of its confidence interval.
    """

    __module__ = "skcompo.information"

    value: Value
    standard_error: Value
    low: Value
    high: Value


@dataclass(frozen=True)
class CapacityCurve(Stored):
    """Capacity against time, from :func:`capacity_curve`.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        The time points, earliest first.
    inputs : ndarray of shape (n_inputs,)
        The labels of the inputs, in dose order.
    point, series : Estimate of shape (n_times,)
        Capacity in bits of each time point alone, and of the series up to it.
    point_pcd, series_pcd : Estimate of shape (n_times, n_inputs, n_inputs)
        The probabilities of correct discrimination. Their errors are NaN without resampling.
        A pair that never shares the values of the side variables is NaN throughout.
    point_n_cells, series_n_cells : ndarray of shape (n_times,)
        The number of cells behind each estimate.
    confidence_level : float
        The level of the bands.
    point_mutual_information, series_mutual_information : Estimate of shape (n_times,)
        The mutual information in bits, at the estimator's ``input_distribution``. They are None in
        a result saved by release 0.1.0.
    series_is_fitted : ndarray of shape (n_times,)
        False for a series of a long curve that was read off the line between its neighbours.
    """

    __module__ = "skcompo.information"

    times: NDArray[Any]
    inputs: NDArray[Any]
    point: Estimate[Floats]
    series: Estimate[Floats]
    point_pcd: Estimate[Floats]
    series_pcd: Estimate[Floats]
    point_n_cells: NDArray[Any]
    series_n_cells: NDArray[Any]
    confidence_level: float
    point_mutual_information: Estimate[Floats] | None = None
    series_mutual_information: Estimate[Floats] | None = None
    series_is_fitted: Booleans | None = None

    def select(self, kind: str, quantity: str = "capacity") -> Estimate[Floats]:
        """The curve of a kind, ``"point"`` or ``"series"``. ``quantity`` is as in ``to_frame``."""
        _check_quantity(quantity)
        name = kind if quantity == "capacity" else f"{kind}_{quantity}"
        return _unless_missing(getattr(self, name))

    def to_frame(self, quantity: str = "capacity") -> Table:
        """A DataFrame with a row for each time and each kind, ``"point"`` or ``"series"``.

        ``quantity`` is ``"capacity"`` or ``"mutual_information"``.
        """
        pandas = import_extra("pandas")
        frames = [
            pandas.DataFrame(
                {
                    "kind": kind,
                    "time": self.times,
                    **vars(self.select(kind, quantity)),
                    "n_cells": n,
                }
            )
            for kind, n in [("point", self.point_n_cells), ("series", self.series_n_cells)]
        ]
        return pandas.concat(frames, ignore_index=True).rename(columns={"value": quantity})


@dataclass(frozen=True)
class ConfidenceInterval(Stored):
    """Intervals from :func:`confidence_interval`.

    Attributes
    ----------
    inputs : ndarray of shape (n_inputs,)
        The labels of the inputs, in dose order.
    capacity, mutual_information : Estimate
        In bits.
    pcd : Estimate of shape (n_inputs, n_inputs)
        The probabilities of correct discrimination, with NaN on the diagonal and for a pair that
        never shares the values of the side variables.
    confidence_level : float
        The level of the intervals.
    """

    __module__ = "skcompo.information"

    inputs: NDArray[Any]
    capacity: Estimate[float]
    mutual_information: Estimate[float]
    pcd: Estimate[Floats]
    confidence_level: float

    def to_frame(self) -> Table:
        """A DataFrame with a row for capacity, one for MI and one for each pair's PCD."""
        totals = {"capacity": self.capacity, "mutual_information": self.mutual_information}
        return _totals_and_pairs(totals, "pcd", self.pcd, self.inputs)


@dataclass(frozen=True)
class ResponseComparison(Stored):
    """Two sets of columns of the same cells, from :func:`compare_responses`.

    Attributes
    ----------
    inputs : ndarray of shape (n_inputs,)
        The labels of the inputs, in dose order.
    first, second : ConfidenceInterval
        The results for each set of columns.
    capacity_difference : Estimate
        First minus second, in bits.
    pcd_difference : Estimate of shape (n_inputs, n_inputs)
        First minus second, with NaN wherever either is NaN.
    confidence_level : float
        The level of the intervals.
    mutual_information_difference : Estimate
        First minus second, in bits, at the estimator's ``input_distribution``. It is None in a
        result saved by release 0.1.0.
    """

    __module__ = "skcompo.information"

    inputs: NDArray[Any]
    first: ConfidenceInterval
    second: ConfidenceInterval
    capacity_difference: Estimate[float]
    pcd_difference: Estimate[Floats]
    confidence_level: float
    mutual_information_difference: Estimate[float] | None = None

    def to_frame(self, quantity: str = "capacity") -> Table:
        """A DataFrame of both sets' information, its difference, and each pair's difference in PCD.

        ``quantity`` is ``"capacity"`` or ``"mutual_information"``.
        """
        _check_quantity(quantity)
        totals = {
            f"{quantity}_first": getattr(self.first, quantity),
            f"{quantity}_second": getattr(self.second, quantity),
            f"{quantity}_difference": _unless_missing(getattr(self, f"{quantity}_difference")),
        }
        return _totals_and_pairs(totals, "pcd_difference", self.pcd_difference, self.inputs)


@dataclass(frozen=True)
class PermutationTest(Stored):
    """The outcome of :func:`permutation_test`.

    Attributes
    ----------
    capacity : float
        The capacity of the data as they are, in bits.
    null_distribution : ndarray of shape (n_permutations,)
        The capacity after each shuffle.
    p_value : float
        The share of arrangements, the real one included, that reach ``capacity``.
    shuffled : {"stimulus", "side_variables"}
        What was shuffled.
    """

    __module__ = "skcompo.information"

    capacity: float
    null_distribution: Floats
    p_value: float
    shuffled: str

    def to_frame(self) -> Table:
        """A DataFrame of one row: the capacity, a summary of the null, and the p-value."""
        row = {
            "shuffled": self.shuffled,
            "capacity": self.capacity,
            "null_mean": self.null_distribution.mean(),
            "null_95th_percentile": np.quantile(self.null_distribution, 0.95),
            "n_permutations": len(self.null_distribution),
            "p_value": self.p_value,
        }
        return import_extra("pandas").DataFrame([row])


def _check_quantity(quantity: str) -> None:
    if quantity not in ("capacity", "mutual_information"):
        raise ValueError(f"quantity must be 'capacity' or 'mutual_information', not {quantity!r}.")


def _unless_missing(estimate: Estimate[Value] | None) -> Estimate[Value]:
    if estimate is None:
        raise ValueError(
            "This result was saved by release 0.1.0, which did not keep the mutual information. "
            "Compute it again."
        )
    return estimate


def _totals_and_pairs(
    totals: dict[str, Estimate[float]], name: str, pairs: Estimate[Floats], inputs: NDArray[Any]
) -> Table:
    rows = [
        {"quantity": quantity, "input_a": None, "input_b": None, **vars(total)}
        for quantity, total in totals.items()
    ]
    for a, b in zip(*np.triu_indices(len(inputs), 1), strict=True):
        numbers = {field: matrix[a, b] for field, matrix in vars(pairs).items()}
        rows.append({"quantity": name, "input_a": inputs[a], "input_b": inputs[b], **numbers})
    return import_extra("pandas").DataFrame(rows)
