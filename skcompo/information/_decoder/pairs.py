"""Logistic regression without a penalty on every pair of classes, all solved side by side."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from skcompo._utils.typing import Booleans, Floats, Integers
from skcompo.information._decoder.design import build_design
from skcompo.information._decoder.model import Member
from skcompo.information._decoder.solver import (
    EXACT_TOLERANCE,
    JITTER,
    MAX_LOG_ODDS,
    NO_PENALTY,
    is_time_to_renew,
    minimise,
)

# The preconditioners of all the pairs together hold at most about this many numbers.
_MOST_HESSIAN_ENTRIES = 20_000_000
# Once under this share of the pairs is unsolved, their Hessians are recomputed at every step.
_FEW_PAIRS = 0.2


def refit_pairs(member: Member, numbers: Floats, codes: Integers) -> tuple[Floats, bool]:
    """Refit a regression on all classes to each pair of them.

    Parameters
    ----------
    member : Member
        The regression on all classes. Each pair starts from the difference of its two classes.
    numbers : ndarray of shape (n_cells, n_columns)
        The cells that it was fitted to.
    codes : ndarray of shape (n_cells,)

    Returns
    -------
    probabilities : ndarray of shape (n_cells, n_classes)
        The probability of each cell's own class against each other class.
    converged : bool
    """
    regression, n_classes = member.regression, codes.max() + 1
    assert regression is not None
    responses, side = numbers.take(member.columns, axis=1), numbers[:, member.n_responses :]
    design = build_design(regression.feature_map.view, responses, side, n_classes, whiten=True)
    assert design is not None
    # Express the slopes in the whitened components. The rotation's columns are orthogonal.
    rotation = design.rotation / np.sum(design.rotation**2, axis=0)
    coef = np.column_stack([regression.intercepts, regression.slopes @ rotation])
    members = [np.flatnonzero(codes == own) for own in range(n_classes)]
    designs = [design.values.take(rows, axis=1) for rows in members]

    first, second = np.triu_indices(n_classes, 1)
    start, n_entries = coef[first] - coef[second], len(codes) * n_classes
    minimum = minimise(partial(_PairLoss, designs), start, n_entries, EXACT_TOLERANCE)
    # against[own, rival] holds the coefficients of the log odds of the rival class.
    against = np.zeros((n_classes, *coef.shape))
    against[second, first], against[first, second] = minimum.points, -minimum.points
    odds = np.empty((len(codes), n_classes))
    overlaps = np.empty((n_classes, n_classes), dtype=bool)
    for rows, cells, own, flags in zip(members, designs, against, overlaps, strict=True):
        margins = own @ cells
        odds[rows], flags[:] = margins.T, margins.max(axis=1) >= 0
    # If no cell of a pair is misclassified, the pair is separable. Its maximum-likelihood slopes
    # are then infinite, so each cell's own class gets a probability of 1.
    for own, rival in np.argwhere(~overlaps & ~overlaps.T):
        odds[members[own], rival] = -MAX_LOG_ODDS
    np.exp(odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS, out=odds), out=odds)
    odds += 1
    return np.reciprocal(odds, out=odds), bool(minimum.converged.all())


class _PairLoss:
    """The mean loss of each pair, whose coefficients give the log odds of its first class.

    ``designs`` holds each class's cells, of shape (n_features, n_cells). One matrix product gives
    their log odds in all the pairs that the class belongs to. A *margin* is the log odds of the
    wrong class, so a cell is misclassified if its margin is positive.
    """

    def __init__(self, designs: list[Floats], dtype: Any) -> None:
        self.designs, self.dtype = [own.astype(dtype, copy=False) for own in designs], dtype
        self.first, self.second = np.triu_indices(len(designs), 1)
        counts, n_features = np.array([own.shape[1] for own in designs]), len(designs[0])
        self.sizes = counts[self.first] + counts[self.second]
        # Half, because the difference of two classes' coefficients has twice their variance.
        self.penalty = np.r_[0, np.full(n_features - 1, NO_PENALTY / 2)]
        self.n_exact = min(n_features, int((_MOST_HESSIAN_ENTRIES / len(self.first)) ** 0.5))
        self.inverses = np.empty((len(self.first), self.n_exact, self.n_exact))
        self.curvatures = np.empty((len(self.first), 1))
        self.n_steps = 0

    def evaluate(self, points: Floats, pairs: Integers) -> tuple[Floats, Floats]:
        gradients = self.penalty * points
        losses, self.errors = np.vecdot(gradients, points) / 2, []
        overlaps = np.zeros(len(pairs), dtype=bool)
        for design, involved, signs in self._by_class(pairs):
            margins = (signs * points[involved]).astype(self.dtype) @ design
            overlaps[involved] |= margins.max(axis=1) >= 0
            odds = np.exp(margins.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS))
            totals = odds + 1
            # The loss is log(1 + exp(margin)), which equals the margin where that was clipped.
            own_losses = np.maximum(np.log(totals), margins, out=margins)
            losses[involved] += own_losses.sum(axis=1)
            errors = np.divide(odds, totals, out=odds)
            gradients[involved] += signs * (errors @ design.T)
            self.errors.append((design, involved, errors))
        gradients[~overlaps] = 0  # A pair that is separated needs no further step.
        return losses / self.sizes[pairs], gradients / self.sizes[pairs, None]

    def update_preconditioner(self, pairs: Integers, moved: Booleans) -> None:
        is_due = is_time_to_renew(self.n_steps) or len(pairs) < _FEW_PAIRS * len(self.first)
        self.n_steps += 1
        if not is_due:
            return
        n_exact = self.n_exact
        hessians = np.zeros((len(pairs), n_exact, n_exact))
        for design, involved, errors in self.errors:
            leading = design[:n_exact]
            weighted = ((errors * (1 - errors))[:, None] * leading).reshape(-1, leading.shape[1])
            hessians[involved] += (weighted @ leading.T).reshape(-1, n_exact, n_exact)
        diagonal = np.arange(n_exact)
        hessians[:, diagonal, diagonal] *= 1 + JITTER
        hessians[:, diagonal, diagonal] += NO_PENALTY / 2
        hessians = hessians[moved] / self.sizes[pairs[moved], None, None]
        self.inverses[pairs[moved]] = np.linalg.inv(hessians)
        self.curvatures[pairs[moved]] = hessians[:, 0, :1]

    def precondition(self, vectors: Floats, pairs: Integers) -> Floats:
        """Multiply by the inverse of the approximate Hessian.

        That is exact for the first ``n_exact`` features. The others are whitened, so it is taken to
        be diagonal there, with the intercept's curvature.
        """
        result, n_exact = vectors / self.curvatures[pairs], self.n_exact
        result[:, :n_exact] = (self.inverses[pairs] @ vectors[:, :n_exact, None])[..., 0]
        return result

    def _by_class(self, pairs: Integers) -> Iterator[tuple[Floats, Integers, Floats]]:
        """Yield three arrays for each class that is in any of these pairs.

        They are its design matrix, the positions in ``pairs`` of the pairs that it is in, and the
        signs that turn those pairs' coefficients into the log odds of the other class.
        """
        classes = np.concatenate([self.first[pairs], self.second[pairs]])
        order = np.argsort(classes, kind="stable")
        places, signs = order % len(pairs), np.where(order < len(pairs), -1.0, 1.0)[:, None]
        ends = np.cumsum(np.bincount(classes)).tolist()
        for design, start, end in zip(self.designs, [0, *ends], ends, strict=False):
            if end > start:
                yield design, places[start:end], signs[start:end]
