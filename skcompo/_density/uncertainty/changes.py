"""How far a set of rows departs from a network that was fitted to more rows than those.

The departure of a pair is the correlation of its two residuals in that set, against the one that
is expected there. On Fisher's scale, it estimates the change in their partial correlation.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skcompo._density.fitting.model import AmountModel
from skcompo._density.uncertainty.edges import find_residuals, rescaling
from skcompo._density.uncertainty.units import summing_matrix
from skcompo._utils.typing import Floats, Integers

# Fisher's transform is infinite at 1, which a correlation among a few rows can reach.
_LARGEST_CORRELATION = 0.95


@dataclass(frozen=True)
class Departures:
    """Each row's residuals from a common network, from which any set's departures follow.

    Attributes
    ----------
    residuals, information : ndarray of shape (n_rows, n_parts)
        As ``values`` and ``information`` in ``Residuals``.
    conditions, batches : ndarray of shape (n_rows,)
        Numbered from 0. Each batch's mean departure is subtracted from its rows.
    expected : ndarray of shape (n_conditions, n_parts, n_parts)
        The mean product of two residuals under the model, over that of their information.
    """

    residuals: Floats
    information: Floats
    conditions: Integers
    batches: Integers
    expected: Floats

    @classmethod
    def of(cls, model: AmountModel, conditions: Integers, batches: Integers) -> Self:
        """From a model of ``fit_unshrunk`` that has the conditions among its covariates."""
        posterior, weights = model.posterior(), model.table.weights
        residuals, information = np.empty((2, *posterior.means.shape))
        expected = []
        for condition in range(conditions.max() + 1):
            rows = conditions == condition
            own = find_residuals(model, posterior.take(rows), weights[rows])
            residuals[rows], information[rows] = own.values, own.information
            expected.append(own.expected / (own.information.T @ own.information / rows.sum()))
        return cls(residuals, information, conditions, batches, np.array(expected))

    def in_sets(
        self, members: Floats, clusters: Integers, first: Integers, second: Integers
    ) -> tuple[Floats, Floats]:
        """The departures of some pairs in many sets of rows, and the precision of each.

        Parameters
        ----------
        members : ndarray of shape (..., n_clusters)
            1 where a cluster is in a set, and 0 elsewhere.
        clusters : ndarray of shape (n_rows,)
            Each row's cluster. The rows of one may be correlated.
        first, second : ndarray of shape (n_pairs,)

        Returns
        -------
        departures, precisions : ndarray of shape (..., n_pairs)
        """
        by_cluster = summing_matrix(clusters)
        products, expected, pair_information = (by_cluster @ a for a in self._by_row(first, second))
        n_rows = (members @ np.bincount(clusters))[..., None]
        squares, variances = (
            members @ (by_cluster @ of_parts) for of_parts in (self.residuals**2, self.information)
        )
        scales = rescaling(squares / n_rows, variances / n_rows, n_rows)
        scale = scales[..., first] * scales[..., second]
        spread = np.sqrt(variances[..., first] * variances[..., second])
        all_products, all_expected, total_information = (
            members @ a for a in (products, expected, pair_information)
        )
        found, implied = (
            np.clip(total / spread, -_LARGEST_CORRELATION, _LARGEST_CORRELATION)
            for total in (scale * all_products, all_expected)
        )
        departures = (np.arctanh(found) - np.arctanh(implied)) * spread / total_information

        # The cluster-robust (sandwich) variance. Its floor, below, is that of independent rows.
        excess, slope = products - expected, (all_products - all_expected) / total_information
        variance = members @ excess**2 - 2 * slope * (members @ (excess * pair_information))
        variance += slope**2 * (members @ pair_information**2)
        variance *= scale**2 / (1 + found**2)
        # Fisher's transform of n rows has the variance 1 / (n - 3).
        shrinkage = np.maximum(1 - 3 / n_rows, 0.1)
        return departures, shrinkage * total_information**2 / np.maximum(
            variance, total_information
        )

    def _by_row(self, first: Integers, second: Integers) -> tuple[Floats, Floats, Floats]:
        """Each row's product of residuals, its expectation, and its information, for each pair.

        All have shape (n_rows, n_pairs). The expectation includes the batch's mean departure.
        """
        products = self.residuals[:, first] * self.residuals[:, second]
        pair_information = self.information[:, first] * self.information[:, second]
        expected = pair_information * self.expected[:, first, second][self.conditions]
        by_batch = summing_matrix(self.batches)
        shared = (by_batch @ (products - expected)) / (by_batch @ pair_information)
        return products, expected + pair_information * shared[self.batches], pair_information
