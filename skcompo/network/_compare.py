"""Which edges of a network differ between conditions."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import false_discovery_control
from sklearn.utils import check_scalar

from skcompo._utils.blas import one_blas_thread
from skcompo._utils.fitting import make_generator
from skcompo._utils.labels import dose_order
from skcompo._utils.parallel import run_tasks
from skcompo._utils.rows import read_labels
from skcompo._utils.study_design import Permutations, StudyDesign
from skcompo._utils.tables import as_table
from skcompo._utils.typing import Floats, Integers, Seed, Table
from skcompo.network._edges import pair_table
from skcompo.network._preparation import check_fraction, prepare_network, warn_if_unconverged

_FEWEST_ROWS = 3
# Pairs are tested in batches, whose largest array has about this many entries.
_BATCH_SIZE = 2**19
# A smaller stratum gets no intercept of its own, which would absorb most of its variance.
_FEWEST_ROWS_FOR_AN_INTERCEPT = 10
# Nor does one with under 1 / this of the rows, which limits the number of intercepts.
_MOST_INTERCEPTS = 50
# A score may exceed the one that separate fits support by this much, a third of a standard error.
_SLACK = 0.25
# Added to the spread by which a pair's scores are divided. It stabilises a spread that is estimated
# from few assignments.
_SPREAD_OFFSET = 0.5


@one_blas_thread()
def compare(
    estimator: Any,
    X: Table,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    n_permutations: int = 199,
    fdr: float = 0.05,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> Table:
    """Test which partial correlations differ between conditions, by permuting the conditions.

    One network is fitted to all the rows, in which each condition has its own abundances. Each row
    then says, within its own counting noise, how far every pair departs from that network. The test
    asks whether those departures follow the conditions. So a difference in abundance or in depth
    is not taken for a change in the network.

    Parameters
    ----------
    estimator : estimator
        A density: bare, at the end of a Pipeline, or the winner of a fitted search. It is not
        modified. Transformers and "auto" settings are fitted once, to all conditions together.
        Its penalty shapes the reported couplings, but not the test.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
        The table, as the estimator takes it. Copies of a row count once.
    y : array-like of shape (n_samples,)
        The condition of each row: two distinct labels or more.
    groups : array-like of shape (n_samples,) or (n_samples, n_labels), default=None
        The subject, site or cage of each row. A group changes condition as a whole. One that was
        measured under several conditions has them swapped instead, as in a paired test. Groups may
        differ in their numbers of rows.
    strata : array-like of shape (n_samples,) or (n_samples, n_labels), default=None
        The batch or matched set of each row. Conditions are exchanged only within one. Here and in
        ``groups``, each combination of several columns is one label.
    n_permutations : int, default=199
        How many permutations to draw. No q-value can be below ``1 / (n_permutations + 1)``.
    fdr : float, default=0.05
        The false-discovery rate at which pairs are marked ``significant``.
    n_jobs : int, default=None
        Number of workers. The result does not depend on it.
    random_state : int, Generator or RandomState, default=0
        Seeds the permutations.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    differences : DataFrame
        Every pair of parts, most significant first, with these columns:

        - ``source``, ``target``: the pair.
        - ``coupling_<label>``: its coupling under each condition. Conditions are in the order of
          their categories, or else sorted with "day 2" before "day 10".
        - ``difference``: the second coupling less the first. For more than two conditions, the
          largest less the smallest.
        - ``statistic``: the same for the partial correlation, on Fisher's scale and without
          shrinkage.
        - ``p_value``; ``q_value``, by Benjamini and Hochberg's method; and ``significant``.

    References
    ----------
    Chung and Romano (2013). Exact and asymptotically robust permutation tests. Ann Stat 41:484.

    Examples
    --------
    >>> import numpy as np
    >>> from skcompo import LogitNormalCompositional
    >>> from skcompo.network import compare
    >>> logs = np.random.default_rng(0).normal(size=(300, 10))
    >>> logs[150:, 1] += logs[150:, 0]
    >>> y = ["before"] * 150 + ["after"] * 150
    >>> table = compare(LogitNormalCompositional(l1_ratio=1), np.exp(logs), y, n_permutations=39)
    >>> table.query("significant")[["source", "target"]]
      source target
    0     x0     x1
    """
    check_scalar(n_permutations, "n_permutations", Integral, min_val=1)
    check_fraction(fdr, "fdr")
    X = as_table(X)
    labels, codes = _read_conditions(y, X)
    prepared = prepare_network(estimator, X, StudyDesign.read(X, codes, groups, strata))
    problem, conditions = prepared.problem, prepared.design.conditions
    sizes = np.bincount(conditions)
    if sizes.min() < _FEWEST_ROWS:
        raise ValueError(
            f"Condition {labels[sizes.argmin()]!r} has {sizes.min()} rows, and a network needs "
            f"{_FEWEST_ROWS} or more."
        )
    permutations = prepared.design.permutations()
    _check_resolution(permutations, conditions, n_permutations, fdr)

    # All conditions get the penalty that suits the smallest, so that shrinkage does not differ.
    subsets = [problem.take(np.flatnonzero(conditions == code)) for code in range(len(labels))]
    penalty = subsets[sizes.argmin()].alpha(), problem.l1_ratio
    fits = [subset.couplings([penalty]) for subset in subsets]
    warn_if_unconverged(sum(n_unconverged for _, n_unconverged in fits), len(fits))
    first, second = np.triu_indices(len(prepared.names), k=1)
    couplings = np.array([matrices[0][first, second] for matrices, _ in fits])

    rng, movers = make_generator(random_state), permutations.row_of_mover
    drawn = [conditions[permutations.draw(rng)] for _ in range(n_permutations)]
    assignments = np.array([conditions, *drawn])[:, movers]
    departures = problem.departures(conditions, _large_strata(prepared.design))
    test = _PairTest(departures, permutations.mover_of_row, assignments, n_jobs, verbose)
    changes, scores = test.run(first, second)
    scores[0] = _cap_by_separate_fits(scores[0], changes, subsets)
    p_values, q_values = _pooled_test(scores)

    values = {
        **{f"coupling_{label}": own for label, own in zip(labels, couplings, strict=True)},
        "difference": _contrast(couplings),
        "statistic": _contrast(changes),
        "p_value": p_values,
        "q_value": q_values,
        "significant": q_values <= fdr * (1 + 1e-12),
    }
    order = np.argsort(-scores[0], kind="stable")
    ordered = {name: column[order] for name, column in values.items()}
    return pair_table(prepared.names, first[order], second[order], **ordered)


def _read_conditions(y: ArrayLike, X: Table) -> tuple[list[Any], Integers]:
    """The labels of the conditions in order, and each row's position among them."""
    classes, codes = read_labels(y, "y", X)
    labels = classes.tolist()
    if len(labels) < 2:
        raise ValueError(f"y must hold two conditions or more, but has only {labels[0]!r}.")
    categories: Any = getattr(getattr(y, "dtype", None), "categories", None)
    if hasattr(categories, "to_list"):
        order = np.array([labels.index(label) for label in categories if label in labels])
    else:
        order = dose_order(classes)
    return [labels[code] for code in order], np.argsort(order)[codes]


def _check_resolution(
    permutations: Permutations, conditions: Integers, n_permutations: int, fdr: float
) -> None:
    """Raise if nothing can be permuted, and warn if no q-value could be as low as ``fdr``."""
    n_arrangements = permutations.count(conditions)
    if n_arrangements == 1:
        raise ValueError(
            "No stratum holds both conditions, so there is nothing to permute: the conditions "
            "cannot be told from the strata. Use coarser strata, or none."
        )
    # If two conditions are equally common in every exchangeable set, swapping them gives the same
    # statistic. That doubles the smallest possible p-value.
    is_balanced = not np.ptp(permutations.tabulate(conditions), axis=1).any()
    if n_arrangements * fdr < 1 + is_balanced:
        problem = (
            f"The conditions can be assigned in only {n_arrangements:.0f} ways, too few to find "
            f"a change at fdr={fdr}. That takes more independent samples or groups."
        )
    elif (n_permutations + 1) * fdr < 1:
        problem = (
            f"{n_permutations} permutations are too few to find a single changed edge at "
            f"fdr={fdr}. Raise n_permutations to {np.ceil(1 / fdr):.0f} or more."
        )
    else:
        return
    warnings.warn(problem, UserWarning, stacklevel=4)


def _contrast(by_condition: Floats) -> Floats:
    if len(by_condition) == 2:
        return by_condition[1] - by_condition[0]
    return np.ptp(by_condition, axis=0)


def _cap_by_separate_fits(scores: Floats, changes: Floats, subsets: list[Any]) -> Floats:
    """Scale down each pair's score if separate fits to the conditions show a smaller change.

    Measured against one common network, a large change in one pair also shows in the pairs around
    it. ``scores`` has shape (n_pairs,), and ``changes`` (n_conditions, n_pairs).
    """
    own = [each.edge_estimates(np.arange(each.n_rows)).correlations() for each in subsets]
    own_changes = np.ptp(np.arctanh(0.999 * np.array(own)), axis=0)
    return np.minimum(scores, scores * own_changes / (np.ptp(changes, axis=0) + 1e-12) + _SLACK)


def _large_strata(design: StudyDesign) -> Integers:
    """Each row's stratum, after merging those that are too small for an intercept of their own."""
    if design.strata is None:
        return np.zeros_like(design.conditions)
    fewest = max(_FEWEST_ROWS_FOR_AN_INTERCEPT, len(design.strata) / _MOST_INTERCEPTS)
    large = np.where(np.bincount(design.strata)[design.strata] >= fewest, design.strata, -1)
    return np.unique(large, return_inverse=True)[1]


@dataclass(frozen=True)
class _PairTest:
    """Compares the conditions on each pair, under every assignment of the conditions.

    Attributes
    ----------
    departures : object
        From the density's ``departures``.
    mover_of_row : ndarray of shape (n_rows,)
        A *mover* is a set of rows that is permuted as one: a single row, or rows of one group.
    assignments : ndarray of shape (n_assignments, n_movers)
        Each mover's condition. The first assignment is the observed one.
    """

    departures: Any
    mover_of_row: Integers
    assignments: Integers
    n_jobs: int | None
    verbose: int

    @property
    def n_conditions(self) -> int:
        return int(self.assignments[0].max()) + 1

    def run(self, first: Integers, second: Integers) -> tuple[Floats, Floats]:
        """Test these pairs.

        Returns
        -------
        changes : ndarray of shape (n_conditions, n_pairs)
            Each condition's partial correlation less the conditions' mean, on Fisher's scale.
        scores : ndarray of shape (n_assignments, n_pairs)
            The studentised distance between the conditions, scaled by its spread over the
            assignments so that pairs are comparable. Each condition has its own standard error,
            which keeps the test valid where one is noisier than another.
        """
        n_sets, n_movers = self.n_conditions * len(self.assignments), self.assignments.shape[1]
        n_batches = -(-len(first) * max(len(self.mover_of_row), n_sets) // _BATCH_SIZE)
        batches = np.array_split(np.arange(len(first)), min(n_batches, len(first)))
        results = run_tasks(
            self._run_batch,
            [(first[pairs], second[pairs]) for pairs in batches],
            task_size=len(batches[0]) * n_sets * 6 * (n_movers + 100),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            description="Pairs",
        )
        changes, scores = (np.hstack(arrays) for arrays in zip(*results, strict=True))
        return changes, scores

    def _run_batch(self, first: Integers, second: Integers) -> tuple[Floats, Floats]:
        # Shape (n_conditions, n_assignments, n_movers).
        members = (self.assignments == np.arange(self.n_conditions)[:, None, None]).astype(float)
        departures, precisions = self.departures.in_sets(members, self.mover_of_row, first, second)
        departures -= np.sum(precisions * departures, axis=0) / precisions.sum(axis=0)
        standardised = departures * np.sqrt(precisions)
        # The residuals were centred within the observed conditions. That inflates the statistic of
        # the observed assignment, the first, against those of the permutations.
        n_movers = np.maximum(members[:, 0].sum(axis=1, keepdims=True), 2)
        standardised[:, 0] *= np.sqrt(1 - 1 / n_movers)
        # Strata can leave an offset that every assignment has.
        standardised -= standardised.mean(axis=1, keepdims=True)
        squares = np.sum(standardised**2, axis=0)
        spreads = np.sqrt(squares.mean(axis=0)) + _SPREAD_OFFSET
        return departures[:, 0], (np.sqrt(squares) / spreads).astype(np.float32)


def _pooled_test(scores: Floats) -> tuple[Floats, Floats]:
    """Each pair's p-value and q-value, from ``scores`` of shape (n_assignments, n_pairs).

    The first row is the observed one. It is ranked among the scores of all assignments and pairs
    together, so that a few hundred permutations give p-values small enough for thousands of pairs.
    """
    pool = np.sort(scores, axis=None)

    def p_values_of(row: Floats) -> Floats:
        return (pool.size - np.searchsorted(pool, row * (1 - 1e-5))) / pool.size

    # Dependence between pairs can invalidate Benjamini and Hochberg's rule. So the smallest q-value
    # (Simes's statistic) gets a permutation p-value of its own, which is a floor under all the
    # q-values. That makes the error rate exact when nothing differs.
    ranks = np.arange(scores.shape[1], 0, -1)
    smallest = np.array([np.min(p_values_of(np.sort(row)) / ranks) for row in scores])
    overall = np.mean(smallest <= smallest[0] * (1 + 1e-12))
    p_values = p_values_of(scores[0])
    return p_values, np.maximum(false_discovery_control(p_values), overall)
