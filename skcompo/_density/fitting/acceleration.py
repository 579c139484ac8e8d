"""Speeding up expectation-maximisation for parts that are seldom seen.

An EM step is Newton's step with the information that a complete table would have. Where the data
hold only a fraction f of that, the step is f times too short, and a rare part would take hundreds
of rounds. Here each part's step in its means and its SD is lengthened by an estimate of 1 / f, and
so is a lasso's step in each pair. That changes how soon the iteration settles, but not where.

References
----------
Louis (1982). Finding the observed information matrix when using the EM algorithm. J R Stat Soc B
44:226.
"""

from typing import NamedTuple, Self

import numpy as np

from skcompo._density.family.linalg import cholesky
from skcompo._utils.typing import Floats

# No step is lengthened more than 50-fold, nor by more than 0.4 in standard units.
_LEAST_INFORMATION = 0.02
_LONGEST_EXTRA = 0.4
# Each part lengthens its pairs' steps by this factor at most. Even for parts that are hidden in the
# same rows, a step then stays below twice Newton's, at which it would oscillate.
_MOST_PAIR_LENGTHENING = 2.5


class ScoreProducts(NamedTuple):
    """Weighted sums over rows of each part's posterior mean x, variance v and ``q = x² + v``."""

    of_squares: Floats  # q, of shape (n_parts,)
    of_fourth_powers: Floats  # q²
    mixed: Floats  # design x q, of shape (n_columns, n_parts)
    hidden: Floats  # design design v, of shape (n_columns, n_columns, n_parts)

    @classmethod
    def of(cls, means: Floats, variances: Floats, design: Floats, shares: Floats) -> Self:
        squares, weighted = means * means + variances, design.T * shares
        hidden = (weighted[:, None] * design.T) @ variances
        return cls(shares @ squares, shares @ squares**2, weighted @ (means * squares), hidden)


def newton_extra(
    steps: Floats,
    products: ScoreProducts,
    strengths: Floats,
    last_extra: Floats | None,
    gains: Floats | float,
) -> tuple[Floats, Floats | float]:
    """What Newton's method would add to the EM steps, and how much of that to take.

    Parameters
    ----------
    steps : ndarray of shape (n_columns + 1, n_parts)
        In standard units: the steps of the coefficients, and then of the log SD.
    products : ScoreProducts
    strengths : ndarray of shape (n_parts,)
        From 0, which leaves a part's step alone, to 1.
    last_extra, gains
        What this returned in the round before.
    """
    variances, size = products.of_squares + 1e-300, len(steps)
    information = np.empty((size, size, steps.shape[1]))
    information[:-1, :-1] = np.eye(size - 1)[:, :, None] - products.hidden / variances
    information[-1, :-1] = information[:-1, -1] = (
        products.mixed / variances / np.sqrt(2 * variances)
    )
    information[-1, -1] = (products.of_fourth_powers / variances / variances - 1) / 2
    fractions, axes = np.linalg.eigh(information.T)
    lengthening = 1 / np.clip(fractions, _LEAST_INFORMATION, 1) - 1
    along_axes = np.einsum("pjk,jp->pk", axes, steps)
    extra = np.einsum("pjk,pk->jp", axes, lengthening * along_axes) * strengths
    extra /= np.maximum(np.abs(extra).max(axis=0) / _LONGEST_EXTRA, 1)
    if last_extra is None:
        return extra, gains
    # Linked parts lengthen their steps together, and overshoot. That shows as a reversal.
    has_reversed = np.sum(extra * last_extra, axis=0) < 0
    return extra, np.where(has_reversed, gains / 2, np.minimum(1.05 * gains, 1))


def pair_lengthening(
    reliability: Floats, ridges: Floats, fitted: Floats, target: Floats, penalties: Floats
) -> Floats:
    """A factor for each part. A lasso's step in a pair is lengthened by the product of its two.

    If two parts have the reliability r, their pair's f is r² when their noise is independent, and
    r when both are hidden in the same rows. The factors take f to be midway, at r^1.5, and a
    ridge adds to it. They are all 1 if the longer step would not end at a correlation matrix.

    Parameters
    ----------
    reliability, ridges : ndarray of shape (n_parts,)
    fitted, target, penalties : ndarray of shape (n_parts, n_parts)
        The model's correlations, those that the E-step expects, and the lasso's penalties.
    """
    fractions = (reliability**1.5 + ridges) / (1 + ridges)
    factors = np.minimum(fractions**-0.5, _MOST_PAIR_LENGTHENING)
    plain_step = target - fitted - np.clip(target - fitted, -penalties, penalties)
    is_valid = cholesky(fitted + np.outer(factors, factors) * plain_step) is not None
    return factors if is_valid else np.ones(len(factors))
