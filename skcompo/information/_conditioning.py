"""Information given side variables z, for an input x that is chosen independently of them.

The likelihood ratio of a response y is ``q(x | y, z) / q(x | z)``, from two classifiers. In the
study, x may have gone with z, as a dose can with a batch. So the cells are weighted to represent a
study in which it did not, where z alone says nothing of x, whatever a classifier makes of it.

References
----------
Robins, Rotnitzky and Zhao (1994). Estimation of regression coefficients when some regressors are
not always observed. Journal of the American Statistical Association 89, 846-866.
"""

from dataclasses import dataclass

import numpy as np

from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Booleans, Floats, Integers
from skcompo.information._bound import Calibration, ScoredCells, log_normalise
from skcompo.information._scoring import Decoder

# The cap on inverse propensity weights. Without one, a few cells could decide the result.
_MAX_WEIGHT = 50.0
# The exponential of a larger log ratio would overflow.
_MAX_LOG_RATIO = 700.0


@stored_record("conditioning")
@dataclass(frozen=True)
class Conditioning:
    """Turns the scores of the two classifiers into likelihood ratios and weights.

    Attributes
    ----------
    decoder : Decoder
        Of the side variables alone.
    side, joint : Calibration
        Turn scores into posteriors at the observed frequencies of the inputs: ``side`` those of
        ``decoder``, and ``joint`` those of the classifier that reads the responses too.
    side_weight : float
        The side model's log likelihood ratios are added to the joint classifier's with this weight.
        It is about 1 if the joint classifier has not learnt how the side variables predict the
        input, and 0 if it has learnt that as well as the side model.
    """

    decoder: Decoder
    side: Calibration
    joint: Calibration
    side_weight: float = 0.0

    def scores(self, joint_scores: Floats, side_scores: Floats) -> Floats:
        """log q(x | y, z) / q(x | z), drawn towards 0 where x was hardly applied at z."""
        given_side = self.side.log_posterior(side_scores)
        logits = self.joint.logits(joint_scores)
        logits += self.side_weight * (given_side - np.log(self.side.distribution)[:, None])
        given_all = log_normalise(logits)
        ratios = np.exp(np.minimum(given_all - given_side, _MAX_LOG_RATIO))
        coverage = self._coverage(side_scores)
        return np.asarray(np.log(coverage * ratios + (1 - coverage) + 1e-300))

    def weigh(
        self,
        scores: Floats,
        side_scores: Floats,
        codes: Integers,
        units: Integers | None = None,
        sample_weights: Floats | None = None,
    ) -> ScoredCells:
        """Weigh the cells so that every input has the same distribution of side values.

        A cell has the inverse propensity weight ``p(x) / q(x | z)`` in the mean of its own input.
        Where the cap lowers that weight, input x gets less than its due total at z. The shortfall
        is spread over all cells at z, whatever their input, so it earns no information. Otherwise
        two treatments that act alike would be told apart by the plates that they were on.
        """
        given = np.ones(len(codes)) if sample_weights is None else sample_weights
        propensities = self._relative_frequencies(side_scores)[codes, np.arange(len(codes))]
        totals = np.bincount(codes, given, minlength=len(scores))
        own = given / totals[codes] / np.maximum(propensities, 1 / _MAX_WEIGHT)
        missing = 1 - self._coverage(side_scores)
        others = missing * (given / given.sum()) if missing.any() else None
        # Both posteriors are calibrated already, so sharpening could only amplify their mismatch.
        return ScoredCells.weigh(scores, codes, own, others, units=units, max_temperature=1.0)

    def is_applied(self, side_scores: Floats) -> Booleans:
        """Whether each input was applied often enough at each cell's side values to be weighted."""
        return self._coverage(side_scores) == 1

    def _coverage(self, side_scores: Floats) -> Floats:
        """The share of each input's due weight at z that survives the cap: (n_inputs, n_cells)."""
        return np.minimum(_MAX_WEIGHT * self._relative_frequencies(side_scores), 1)

    def _relative_frequencies(self, side_scores: Floats) -> Floats:
        """q(x | z) / p(x)."""
        return np.exp(self.side.log_posterior(side_scores)) / self.side.distribution[:, None]
