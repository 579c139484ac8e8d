"""The lower bound J on information, from a classifier's scores for cells of known input.

For input probabilities p and any posterior q, ``J = sum over x of p[x] * (C[x] - log p[x])``, where
``C[x]`` is the mean of ``log q(x | response)`` over the cells of input x. Throughout this package,
a table of scores or probabilities has a row for each input and a column for each cell.

An *input* is one level of the stimulus, and its *code* is its position among the sorted labels.
A *score* is a log likelihood ratio: log p(response | input), up to a constant for each cell.
A *unit* is an independent observation: a group, such as a well, or without groups a cell.

References
----------
Barber and Agakov (2003). The IM algorithm: a variational approach to information maximization.
Advances in Neural Information Processing Systems 16.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skcompo._utils.storage import stored_record
from skcompo._utils.study_design import count_units
from skcompo._utils.typing import Booleans, Floats, Integers
from skcompo.information._maximisation import MAX_WEIGHT, Bound, maximise_bound

BITS_PER_NAT = float(1 / np.log(2))
# Likelihood ratios, scaled to a mean of 1, are mixed with this share of the uninformative ratio 1.
# That puts a floor under them, so a confident misclassification costs a finite amount.
PRIOR_SHARE = 1e-3
# With side variables, a pair's probability of correct discrimination (PCD) needs this many cells of
# each input, or half of a small input's, at side values that had both. Fewer give mostly noise.
_FEWEST_COMPARABLE_CELLS = 10
# Log odds that differ by less than this count as tied, since rounding could order them either way.
_TIED_LOG_ODDS = 1e-10


@stored_record("calibration")
@dataclass(frozen=True)
class Calibration:
    """q(x | response) = softmax(temperature * score + intercepts), and J in nats under it."""

    value: float
    distribution: Floats
    temperature: float
    intercepts: Floats
    n_iter: int = 1
    converged: bool = True

    @classmethod
    def of_bayes_rule(cls, distribution: Floats) -> "Calibration":
        """The posterior for this input distribution if the scores are right as they are."""
        return cls(np.nan, distribution, 1.0, np.log(distribution + 1e-300))

    @property
    def parameters(self) -> Floats:
        return np.append(self.intercepts, self.temperature)

    def logits(self, scores: Floats) -> Floats:
        """The log posteriors, up to a constant for each cell."""
        logits = self.temperature * scores
        logits += self.intercepts[:, None]
        return logits

    def log_posterior(self, scores: Floats) -> Floats:
        return log_normalise(self.logits(scores))


@dataclass(frozen=True)
class ScoredCells:
    """A classifier's scores, with what is needed to average them over each input.

    Attributes
    ----------
    scores : ndarray of shape (n_inputs, n_cells)
        Log likelihood ratios.
    codes : ndarray of shape (n_cells,)
        Each cell's true input.
    own_weights : ndarray of shape (n_cells,)
        How much each cell counts in the mean of its own input.
    other_weights : ndarray of shape (n_inputs, n_cells) or None
        Further weights, with which a cell can count in the mean of any input. They arise only with
        side variables: see ``Conditioning.weigh``. The two kinds together sum to 1 for each input.
    units : ndarray of shape (n_cells,) or None
        Cells that share a unit, such as a well, are not independent. Without units, all are.
    max_temperature : float
        The largest factor by which calibration may multiply the scores.
    """

    scores: Floats
    codes: Integers
    own_weights: Floats
    other_weights: Floats | None
    units: Integers | None
    max_temperature: float

    @classmethod
    def weigh(
        cls,
        scores: Floats,
        codes: Integers,
        own_weights: Floats | None = None,
        other_weights: Floats | None = None,
        *,
        units: Integers | None = None,
        max_temperature: float = MAX_WEIGHT,
    ) -> "ScoredCells":
        """Scale the weights, which by default are equal, to a sum of 1 for each input."""
        own_weights = np.ones(len(codes)) if own_weights is None else own_weights
        totals = np.bincount(codes, own_weights, minlength=len(scores))
        if other_weights is not None:
            totals += other_weights.sum(axis=1)
            other_weights = other_weights / np.maximum(totals, 1e-300)[:, None]
        own_weights = own_weights / totals[codes]
        return cls(scores, codes, own_weights, other_weights, units, max_temperature)

    @cached_property
    def weights(self) -> Floats:
        """Both kinds of weight in one table, of shape (n_inputs, n_cells)."""
        table = np.zeros(self.scores.shape)
        table[self.codes, np.arange(len(self.codes))] = self.own_weights
        return table if self.other_weights is None else table + self.other_weights

    @cached_property
    def units_per_input(self) -> Integers:
        return count_units(self.codes, self.units, len(self.scores))

    def own(self, table: NDArray[Any]) -> NDArray[Any]:
        """Each cell's entry in the row of its true input."""
        return table[self.codes, np.arange(len(self.codes))]

    def input_means(self, terms: Floats) -> Floats:
        """The weighted mean of each input's row of ``terms`` (n_inputs, n_cells)."""
        means: Any = np.bincount(
            self.codes, self.own(terms) * self.own_weights, minlength=len(terms)
        )
        return means if self.other_weights is None else means + np.vecdot(terms, self.other_weights)

    def standard_error(self, terms: Floats, distribution: Floats) -> float:
        """The standard error of ``distribution @ input_means(terms)``, clustered by unit."""
        means, counts = self.input_means(terms), self.units_per_input
        scale = distribution * np.sqrt(counts / np.maximum(counts - 1, 1))
        influence = (self.own(terms) - means[self.codes]) * self.own_weights * scale[self.codes]
        if self.other_weights is not None:
            influence += scale @ ((terms - means[:, None]) * self.other_weights)
        by_unit = influence if self.units is None else np.bincount(self.units, influence)
        return float(np.linalg.norm(by_unit))

    def effective_counts(self) -> Floats:
        """The effective sample size of each input, of shape (n_inputs,).

        It is Kish's effective size for the unequal weights, divided by the design effect of the
        units: the cluster-robust variance of the mean scores over their variance for independent
        cells. That division never takes it below the number of units.
        """
        m = len(self.scores)
        totals = np.bincount(self.codes, self.own_weights, minlength=m)
        counts = totals**2 / np.bincount(self.codes, self.own_weights**2, minlength=m)
        if self.units is None:
            return counts
        wells = np.unique(self.units * m + self.codes, return_inverse=True)[1]
        n_units = self.units_per_input
        correction = np.sqrt(n_units / np.maximum(n_units - 1, 1))[self.codes]
        clustered = independent = 0.0
        for row in self.scores - self.scores.mean(axis=0):
            means = np.bincount(self.codes, row * self.own_weights, minlength=m) / totals
            residuals = (row - means[self.codes]) * self.own_weights
            clustered += np.sum(np.bincount(wells, residuals * correction) ** 2)
            independent += residuals @ residuals
        design_effect = max(clustered / (independent + 1e-300), 1.0)
        return np.maximum(counts / design_effect, np.minimum(n_units, counts))

    def inverse_sizes(self, distribution: Floats) -> Floats:
        """1 / effective sample size, for the capacity and for the MI at this input distribution."""
        inverses = 1 / self.effective_counts()
        # Both are the sum of p² / n over the inputs. A weak channel reaches its capacity with p =
        # 1/2 on two inputs. Which two is not known, so 1 / n is averaged over all.
        return np.array([inverses.mean() / 2, distribution**2 @ inverses])


def log_normalise(logits: Floats) -> Floats:
    """The log softmax of each column."""
    logits = logits - logits.max(axis=0)
    logits -= np.log(np.exp(logits).sum(axis=0))
    return logits


def normalise(logits: Floats) -> Floats:
    """The softmax of each column."""
    shares = logits - logits.max(axis=0)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=0)
    return shares


def log_ratios(probabilities: Floats, frequencies: Floats, prior_share: float) -> Floats:
    """Log likelihood ratios, from posteriors that assume these frequencies of the inputs."""
    ratios = np.divide(probabilities, frequencies[:, None], order="C")
    # Rescaled to a mean of 1, so that rare and common inputs get the same floor.
    ratios *= (1 - prior_share) / ratios.mean(axis=0)
    ratios += prior_share
    return np.log(ratios, out=ratios)


def calibrate(
    cells: ScoredCells,
    distribution: Floats | None,
    start: Calibration | None = None,
    *,
    tol: float = 1e-8,
    max_iter: int = 1000,
) -> Calibration:
    """Maximise J over temperature and intercepts, and over the distribution if that is None.

    Parameters
    ----------
    cells : ScoredCells
    distribution : ndarray of shape (n_inputs,) or None
        The probabilities of the inputs.
    start : Calibration, optional
        Where to begin. It is needed only if ``distribution`` is None.
    tol : float
        The search ends once a step is expected to gain fewer nats than this.
    max_iter : int
        The most Newton steps.
    """
    if start is None:
        assert distribution is not None
        start = Calibration.of_bayes_rule(distribution)
    (value,), (best,), (parameters,), n_iter, (converged,) = maximise_bound(
        Bound(cells.scores[None, None], cells.weights, distribution),
        start.parameters[None],
        tol=tol,
        max_iter=max_iter,
        max_weight=cells.max_temperature,
    )
    return Calibration(value, best, parameters[-1], parameters[:-1], n_iter, bool(converged))


def evaluate(cells: ScoredCells, calibration: Calibration) -> tuple[float, float]:
    """J and its standard error, in nats, with nothing tuned to these cells."""
    p, terms = calibration.distribution, calibration.log_posterior(cells.scores)
    value = p @ (cells.input_means(terms) - np.log(p + 1e-300))
    return float(value), cells.standard_error(terms, p)


def balanced_pair_accuracy(
    cells: ScoredCells, uniform: Calibration, is_applied: Booleans | None = None
) -> Floats:
    """The PCD: how often each pair of equally likely inputs is told apart. A tie counts as half.

    Parameters
    ----------
    cells : ScoredCells
    uniform : Calibration
        For equally likely inputs.
    is_applied : ndarray of shape (n_inputs, n_cells), optional
        Whether each input was applied at each cell's side values. A pair is compared only where
        both were, and gets NaN if that leaves too few cells.

    Returns
    -------
    pcd : ndarray of shape (n_inputs, n_inputs)
    """
    logits = uniform.logits(cells.scores)
    margins = cells.own(logits) - logits
    # 1 where a cell's true input beats the row's input, -1 where it loses, and 0 for a tie.
    leads = (margins > _TIED_LOG_ODDS) * 1.0 - (margins < -_TIED_LOG_ODDS)
    members = np.eye(len(logits))[cells.codes]
    weights = members * cells.own_weights[:, None]
    if is_applied is None:
        advantage = leads @ weights / weights.sum(axis=0)
    else:
        is_comparable = is_applied & cells.own(is_applied)
        counts = is_comparable @ members
        is_enough = counts >= np.minimum(_FEWEST_COMPARABLE_CELLS, counts.diagonal() / 2).clip(1)
        totals = np.where(is_enough, is_comparable @ weights, np.nan)
        advantage = (leads * is_comparable) @ weights / totals
    pcd = 0.5 + (advantage + advantage.T) / 4
    np.fill_diagonal(pcd, np.nan)
    return np.clip(pcd, 0, 1)
