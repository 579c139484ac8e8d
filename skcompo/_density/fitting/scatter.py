"""The mean and covariance of closed rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skcompo._density.family.exponent import deviations
from skcompo._density.family.linalg import cholesky
from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Floats


@stored_record("scatter")
@dataclass(frozen=True)
class Scatter:
    """The weighted mean and covariance of rows that lie on a hyperplane of constant sum."""

    mean: Floats
    covariance: Floats

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    def correlation(self) -> Floats:
        return self.covariance / self.sd / self.sd[:, None]

    def is_singular(self) -> bool:
        """Whether the rows leave a direction of the hyperplane without any spread."""
        if np.any(self.sd <= 1e-13 * np.maximum(self.mean * (1 - self.mean), 1e-60)):
            return True
        correlation = self.correlation()
        # The widest part follows from the others, so give it variance of its own.
        correlation[self.sd.argmax(), self.sd.argmax()] += 1
        return cholesky(correlation - 1e-11 * np.eye(len(correlation))) is None


def share_scatter(shares: Floats, row_weights: Floats) -> Scatter:
    """Of rows that sum to 1. ``row_weights`` sum to 1 too."""
    mean = row_weights @ shares
    return Scatter(mean, covariance_of(deviations(shares, mean), row_weights))


def covariance_of(centred: Floats, row_weights: Floats) -> Floats:
    """The weighted covariance of rows that have been centred. They are overwritten."""
    # The rounding error of the mean, which a constant part would show as a spread.
    drift = row_weights @ centred
    if row_weights.min() == row_weights.max():
        return centred.T @ centred * row_weights[0] - np.outer(drift, drift)
    centred *= np.sqrt(row_weights)[:, None]
    return centred.T @ centred - np.outer(drift, drift)
