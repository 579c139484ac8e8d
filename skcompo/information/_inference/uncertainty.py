"""From estimates and their spread among subsamples to confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from skcompo._utils.typing import Floats
from skcompo.information._bound import BITS_PER_NAT
from skcompo.information._estimate import CapacityEstimate
from skcompo.information._inference.results import Estimate


@dataclass(frozen=True)
class ResampledEstimates:
    """Capacity, MI and then the flattened PCD, with what is known of their errors.

    Attributes
    ----------
    values : ndarray of shape (n_estimates,)
    deviations : ndarray of shape (n_subsamples, n_estimates)
        Each subsample less ``values``, scaled so that their spread is a standard error.
    extra_errors : ndarray of shape (n_estimates,) or float
        Errors that the spread among subsamples does not show, to be added in quadrature.
    analytic_errors : ndarray of shape (n_estimates,)
        Closed-form standard errors from the fit to all cells. They are a floor under the errors
        from subsampling, and without subsamples they are used for capacity and MI.
    inverse_sizes : ndarray of shape (2, 2)
        One over the effective sample size, which sets the allowance for the downward bias of a
        held-out bound. The columns are capacity and MI. Row 1 widens the interval upwards. Row 0
        widens it downwards, and is 0 unless another bound has been subtracted.
    n_inputs : int
    degrees_of_freedom : float
    """

    values: Floats
    deviations: Floats
    extra_errors: Floats | float
    analytic_errors: Floats
    inverse_sizes: Floats
    n_inputs: int
    degrees_of_freedom: float

    @classmethod
    def of(cls, whole: CapacityEstimate, method: str, freedom: float) -> "ResampledEstimates":
        """The estimates from the fit to all cells, as yet without subsamples."""
        values, m = flatten(whole), len(whole.optimal_distribution)
        analytic_errors = np.r_[whole.capacity_se, whole.information_se, np.zeros(m * m)]
        inverse_sizes = np.zeros((2, 2))
        if method == "heldout":  # SLEMI is biased upwards, so it gets no allowance above.
            inverse_sizes[1] = whole.decoding.cells.inverse_sizes(whole.given.distribution)
            pcd, inverses = values[2:], 1 / whole.decoding.cells.effective_counts()
            # A PCD is the mean of two inputs' accuracies, each with a binomial variance.
            analytic_errors[2:] = np.sqrt(
                pcd * (1 - pcd) * (inverses + inverses[:, None]).ravel() / 4
            )
        no_subsamples = np.empty((0, len(values)))
        return cls(
            values, no_subsamples, whole.extra_errors, analytic_errors, inverse_sizes, m, freedom
        )

    def minus(self, others: Sequence["ResampledEstimates"]) -> "ResampledEstimates":
        """These estimates less those of other sets of responses, from the same subsamples."""
        return replace(
            self,
            values=self.values - sum(other.values for other in others),
            deviations=self.deviations - sum(other.deviations for other in others),
            extra_errors=np.abs(self.extra_errors - sum(other.extra_errors for other in others)),
            analytic_errors=np.zeros(len(self.values)),
            inverse_sizes=self.inverse_sizes + sum(other.inverse_sizes[::-1] for other in others),
        )

    def intervals(self, level: float, lowest: Floats, highest: Floats) -> Estimate[Floats]:
        """Student's t intervals, widened for bias, and clipped to ``lowest`` and ``highest``.

        Learning ``n_inputs - 1`` slopes from n independent cells lowers a held-out bound by about
        ``(n_inputs - 1) / (2 n)`` nats, so the truth may be that much higher.
        """
        freedom = self.degrees_of_freedom
        if len(self.deviations):
            errors = np.hypot(self.deviations.std(axis=0, ddof=1), self.extra_errors)
            errors = np.maximum(errors, self.analytic_errors)
            # The error is uncertain both from the few units and from the few subsamples.
            freedom = 1 / (1 / freedom + 1 / (len(self.deviations) - 1))
        else:
            errors = np.r_[self.analytic_errors[:2], np.full(len(self.values) - 2, np.nan)]
        quantile = stdtrit(freedom, (1 + level) / 2)
        margins = np.tile(quantile * errors, (2, 1))
        margins[:, :2] += (self.n_inputs - 1) / 2 * self.inverse_sizes * BITS_PER_NAT
        low, high = self.values - margins[0], self.values + margins[1]
        return Estimate(self.values, errors, np.maximum(low, lowest), np.minimum(high, highest))


def flatten(estimate: CapacityEstimate) -> Floats:
    """Capacity, MI and the flattened PCD in one vector, of shape (2 + n_inputs ** 2,)."""
    assert estimate.pcd is not None
    return np.concatenate([(estimate.capacity, estimate.information), estimate.pcd.ravel()])
