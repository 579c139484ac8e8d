"""A fitted default classifier: some views, each with its model, and the weights that pool them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skcompo._utils.storage import stored_record
from skcompo._utils.typing import Floats, Integers, Table
from skcompo.information._adjustment import Adjustment
from skcompo.information._bound import PRIOR_SHARE, log_ratios, normalise
from skcompo.information._decoder.design import CELLS_AT_ONCE, FeatureMap


@stored_record("regression")
@dataclass(frozen=True)
class Regression:
    """Multinomial logistic regression on the features of a view.

    Attributes
    ----------
    feature_map : FeatureMap
    mean : ndarray of shape (n_features,)
    slopes : ndarray of shape (n_classes, n_features)
    intercepts : ndarray of shape (n_classes,)
    """

    feature_map: FeatureMap
    mean: Floats
    slopes: Floats
    intercepts: Floats

    def probabilities(self, responses: Floats, side: Floats) -> Floats:
        features = self.feature_map.features(responses, side) - self.mean[:, None]
        logits = self.slopes @ features
        logits += self.intercepts[:, None]
        return normalise(logits)


@stored_record("pool member")
@dataclass(frozen=True)
class Member:
    """One view of a pool, with its model.

    Attributes
    ----------
    columns : ndarray of shape (n_columns,) or (n_times, n_markers)
        The responses that the view reads, arranged as it wants them.
    n_responses : int
        The number of response columns. Any columns after them are the encoded side variables.
    adjustment : Adjustment or None
        The effect of the side variables, which is subtracted from the responses first.
    regression : Regression or None
    classifier : classifier or None
        A view that gives probabilities itself, and so has no regression.
    """

    columns: Integers
    n_responses: int
    adjustment: Adjustment | None
    regression: Regression | None = None
    classifier: Any = None

    def probabilities(self, numbers: Floats) -> Floats:
        numbers = numbers if self.adjustment is None else self.adjustment.apply(numbers)
        responses = numbers[:, self.columns]
        if self.regression is None:
            return np.maximum(self.classifier.predict_proba(responses).T, 1e-300)
        return self.regression.probabilities(responses, numbers[:, self.n_responses :])


@stored_record("pool")
@dataclass(frozen=True)
class Pool:
    """Log likelihood ratios of several views, added up with weights.

    Attributes
    ----------
    members : list of Member
    frequencies : ndarray of shape (n_classes,)
        The share of each class among the training cells.
    weights : ndarray of shape (n_members,) or None
        None for a single member whose probabilities stand as they are.
    intercepts : ndarray of shape (n_classes,) or None
        For equally likely classes.
    """

    members: list[Member]
    frequencies: Floats
    weights: Floats | None = None
    intercepts: Floats | None = None

    def predict_proba(self, numbers: Table) -> Floats:
        """Shape (n_cells, n_classes), from the responses followed by the side variables."""
        numbers = np.asarray(numbers)
        starts = range(0, len(numbers), CELLS_AT_ONCE)
        return np.hstack([self._predict(numbers[k : k + CELLS_AT_ONCE]) for k in starts]).T

    def combine(self, scores: list[Floats]) -> Floats:
        """The pooled probabilities, from each member's log likelihood ratios."""
        logits = np.log(self.frequencies)[:, None]
        if self.weights is None or self.intercepts is None:
            return normalise(logits + scores[0])
        logits = logits + self.intercepts[:, None]
        for weight, own in zip(self.weights, scores, strict=True):
            logits = logits + weight * own
        return normalise(logits)

    def _predict(self, numbers: Floats) -> Floats:
        each = [member.probabilities(numbers) for member in self.members]
        if self.weights is None:
            return each[0]
        return self.combine([log_ratios(own, self.frequencies, PRIOR_SHARE) for own in each])
