"""Removing from the responses what the side variables add to them, whatever the input.

Suppose that each plate has one well of each dose, and that a fold holds out one well. A classifier
that reads the plate then learns that this well's dose never occurs on that plate, and gets every
test cell wrong. A classifier that reads only the adjusted responses cannot learn that.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from skcompo._utils.storage import Stored, stored_record
from skcompo._utils.typing import Floats, Integers
from skcompo.information._cells import Cells
from skcompo.information._folds import Folds

# Ridge penalties of the regression. The input's is much the larger, so where input and side
# variables are collinear, their common effect is attributed to the side variables.
_INPUT_PENALTY = 1e-4
_SIDE_PENALTY = 1e-8


@stored_record("adjustment")
@dataclass(frozen=True)
class Adjustment:
    """An analysis of covariance: the linear effect of the side variables on each response.

    Its tables hold the responses in their first columns, and then the encoded side variables.

    Attributes
    ----------
    centre : ndarray of shape (n_side_columns,)
        The mean of each side column, at which nothing is subtracted.
    slopes : ndarray of shape (n_side_columns, n_responses)
        From a regression of the responses on the side variables and the input together.
    lowest, highest : ndarray of shape (n_responses,)
        The range of each response in training.
    """

    centre: Floats
    slopes: Floats
    lowest: Floats
    highest: Floats

    @classmethod
    def fit(cls, X: Floats, codes: Integers, n_responses: int) -> "Adjustment":
        responses, side = np.ma.masked_invalid(X[:, :n_responses]), X[:, n_responses:]
        centre, spread = side.mean(axis=0), side.std(axis=0)
        spread[np.ptp(side, axis=0) == 0] = np.inf
        inputs = np.eye(codes.max() + 1)[codes]
        design = np.hstack([(side - centre) / spread, inputs - inputs.mean(axis=0)])
        penalty = np.repeat([_SIDE_PENALTY, _INPUT_PENALTY], [len(centre), inputs.shape[1]])
        coef = np.linalg.solve(
            design.T @ design + len(X) * np.diag(penalty),
            design.T @ (responses - responses.mean(axis=0)).filled(0),
        )
        lowest, highest = responses.min(axis=0).filled(0), responses.max(axis=0).filled(0)
        return cls(centre, coef[: len(centre)] / spread[:, None], lowest, highest)

    def apply(self, X: Floats) -> Floats:
        """A copy of X with the effect of the side variables subtracted from the responses.

        No response is moved out of its training range, or further out than it was. A positive
        response thus stays positive, and its logarithm can still be taken.
        """
        responses, side = np.hsplit(X, [len(self.lowest)])
        adjusted = np.clip(
            responses - (side - self.centre) @ self.slopes,
            np.minimum(self.lowest, responses),
            np.maximum(self.highest, responses),
        )
        return np.hstack([adjusted, side])


def adjust_out_of_fold(cells: Cells, folds: Folds | None) -> Cells:
    """The cells with adjusted responses.

    Each fold's test cells are adjusted with slopes from its training cells, so that their own
    labels cannot leak into their responses.
    """
    X, codes, n_responses = cells.X, cells.codes, cells.n_responses
    overall = Adjustment.fit(X, codes, n_responses)
    adjusted = overall.apply(X)
    for train, test in [] if folds is None else folds.splits():
        slopes = Adjustment.fit(X[train], codes[train], n_responses).slopes
        adjusted[test] = replace(overall, slopes=slopes).apply(X[test])
    return replace(cells, X=adjusted)


class SideAdjuster(Stored, TransformerMixin, BaseEstimator):
    """The first step of a ``ChannelCapacity.estimator_`` whose responses were adjusted.

    It removes from the responses what the side variables add to them, by an analysis of
    covariance. The classifier after it still gets every column that it expects.
    :class:`~skcompo.ChannelCapacity` adds this step by itself.

    Parameters
    ----------
    n_responses : int
        How many of the first columns are responses. The others are the encoded side variables.
    seed : int
        Seeds the shuffle of the side variables in training.
    """

    __module__ = "skcompo.information"

    def __init__(self, n_responses: int, seed: int) -> None:
        self.n_responses = n_responses
        self.seed = seed

    def fit(self, X: Floats, y: Integers) -> Self:
        self.adjustment_ = Adjustment.fit(X, y, self.n_responses)
        return self

    def fit_transform(self, X: Floats, y: Integers) -> Floats:
        """Adjust the training cells, and shuffle the rows of their side variables.

        The next step gets the columns that it expects, but can learn nothing from the side ones.
        """
        table = self.fit(X, y).transform(X)
        np.random.default_rng(self.seed).shuffle(table[:, self.n_responses :])
        return table

    def transform(self, X: Floats) -> Floats:
        return self.adjustment_.apply(X)
