"""How far each edge of a network can be trusted, and the penalty at which edges repeat."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from skcompo._utils.blas import one_blas_thread
from skcompo._utils.fitting import make_generator
from skcompo._utils.storage import Stored
from skcompo._utils.study_design import StudyDesign
from skcompo._utils.tables import as_table
from skcompo._utils.typing import Floats, Seed, Table
from skcompo.network._edges import pair_table
from skcompo.network._preparation import (
    check_fraction,
    prepare_network,
    student_inference,
    warn_if_unconverged,
)
from skcompo.network._resampling import STARS_SUBSAMPLES, Resampler, choose_by_stars

_FEWEST_UNITS = 4


@dataclass(frozen=True)
class Stability(Stored):
    """What :func:`stability` found.

    Attributes
    ----------
    edges : DataFrame
        Every pair of parts, most often selected first, with these columns:

        - ``source``, ``target``: the pair.
        - ``partial_correlation``: of the two amounts given all the others, from the whole table
          and without the shrinkage of any penalty. ``coupling`` is the same estimate, on the
          scale of ``couplings_``.
        - ``lower``, ``upper``: a confidence interval for that partial correlation. Each holds for
          its own pair, not for all at once.
        - ``p_value``: for a partial correlation of 0. ``q_value`` is the false-discovery rate, by
          Benjamini and Hochberg's method, of the pairs with a p-value as small.
        - ``frequency``: the share of resamples in which the estimator's L1 penalty keeps the
          pair, with the sign of ``partial_correlation``. A ridge keeps every pair, so there it
          repeats ``stars_frequency``.
        - ``stars_frequency``: the same under the L1 penalty ``alpha`` or, where chance alone would
          give stable edges at that, under the lasso's ``alpha="auto"``.
        - ``sign_agreement``: the share of resamples whose coupling has that sign under the
          estimator's penalty, even a ridge. A zero does not agree.
    alpha : float
        The penalty that StARS chooses, for the estimator's ``l1_ratio``, or for 1 if that is 0.
    path : DataFrame
        For each ``alpha`` tried, from the largest down, the ``instability`` and the mean number
        of edges, ``n_edges``.
    """

    __module__ = "skcompo.network"

    edges: Table
    alpha: float
    path: Table


@one_blas_thread()
def stability(
    estimator: Any,
    X: Table,
    *,
    groups: ArrayLike | None = None,
    n_resamples: int = 100,
    confidence: float = 0.95,
    alphas: ArrayLike | None = None,
    max_instability: float = 0.05,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> Stability:
    """Give each edge of a network an interval and an error rate, and see how it resamples.

    It also runs StARS, the stability approach to regularisation selection, which lowers the L1
    penalty for as long as subsamples keep agreeing on which pairs are edges.

    Parameters
    ----------
    estimator : estimator
        A density: bare, at the end of a Pipeline, or the winner of a fitted search. It is not
        modified. Transformers and "auto" settings are fitted once, to the whole table.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_columns)
        The table, as the estimator takes it. Copies of a row count once.
    groups : array-like of shape (n_samples,) or (n_samples, n_labels), default=None
        The subject, site or cage of each row. A group's rows are resampled together. With several
        columns, each combination is a group.
    n_resamples : int, default=100
        How many halves to draw.
    confidence : float, default=0.95
        The level of the intervals.
    alphas : array-like, default=None
        The penalties for StARS to choose from. By default it descends from an empty network in
        steps of 15% until noise makes the network unstable.
    max_instability : float, default=0.05
        The most that StARS tolerates of the chance that two subsamples disagree on a pair,
        averaged over pairs.
    n_jobs : int, default=None
        Number of workers. The result does not depend on it.
    random_state : int, Generator or RandomState, default=0
        Seeds the resamples.
    verbose : int, default=0
        Whether to show progress bars.

    Returns
    -------
    result : Stability
        The table of ``edges``, StARS's ``alpha``, and the ``path`` that led to it.

    References
    ----------
    Liu, Roeder and Wasserman (2010). Stability approach to regularization selection (StARS) for
    high dimensional graphical models. NeurIPS 23:1432.

    Examples
    --------
    >>> from skcompo import LogitNormalCompositional
    >>> from skcompo.datasets import make_logit_normal
    >>> from skcompo.network import stability
    >>> X = make_logit_normal(400, 20, graph="band", n_edges=2, random_state=0).data
    >>> result = stability(LogitNormalCompositional(l1_ratio=1), X, n_resamples=20)
    >>> result.edges.query("q_value < 0.05")[["source", "target", "frequency"]]
      source target  frequency
    0    x11    x12        1.0
    1     x8     x9        1.0
    """
    check_scalar(n_resamples, "n_resamples", Integral, min_val=2)
    check_fraction(confidence, "confidence")
    check_fraction(max_instability, "max_instability", below=0.5)
    grid = None if alphas is None else _read_grid(alphas)
    X = as_table(X)
    prepared = prepare_network(estimator, X, StudyDesign.read(X, groups=groups))
    problem, n_units = prepared.problem, prepared.design.n_units
    if n_units < _FEWEST_UNITS:
        raise ValueError(
            f"Resampling needs at least {_FEWEST_UNITS} {'rows' if groups is None else 'groups'}, "
            f"and there are {n_units}."
        )
    if len(prepared.names) == 4:
        warnings.warn(
            "With four parts, an edge fits exactly as well as one between the other two parts. "
            "Read each edge as 'this pair or the other two'.",
            UserWarning,
            stacklevel=3,
        )
    rng, resampler = (
        make_generator(random_state),
        Resampler(prepared, n_resamples, n_jobs, verbose),
    )
    stars_seeds = rng.integers(2**63, size=STARS_SUBSAMPLES).tolist()
    seeds = rng.integers(2**63, size=n_resamples).tolist()

    l1_ratio = problem.l1_ratio or 1.0
    alpha, path = choose_by_stars(resampler, l1_ratio, grid, max_instability, stars_seeds)
    # StARS tolerates noise. Under a weaker penalty than this, some of it would look stable.
    floor = problem.selecting_lasso() / l1_ratio if grid is None else 0.0
    sparse, own = (max(alpha, floor), l1_ratio), (problem.alpha(), problem.l1_ratio)
    penalties = list(dict.fromkeys([sparse, own]))
    signs = resampler.signs((n_units + 1) // 2, penalties, seeds, "Halves")
    warn_if_unconverged(resampler.n_unconverged, resampler.n_fits)

    pairs = np.triu_indices(len(prepared.names), k=1)
    estimates = problem.edge_estimates(prepared.design.units)
    inference = student_inference(
        estimates.fisher, estimates.errors, estimates.degrees_of_freedom, confidence
    )
    lower, upper = (estimates.to_correlations(inference[end]) for end in ("lower", "upper"))
    correlations = np.clip(estimates.correlations(), lower, upper)
    agreements = np.mean(signs == np.where(correlations < 0, -1, 1), axis=0)
    agreement_at, has_lasso = dict(zip(penalties, agreements, strict=True)), min(own) > 0
    values = {
        "coupling": correlations * estimates.to_couplings,
        "partial_correlation": correlations,
        **inference,
        "lower": lower,
        "upper": upper,
        "frequency": agreement_at[own if has_lasso else sparse],
        "stars_frequency": agreement_at[sparse],
        "sign_agreement": agreement_at[own],
    }
    order = np.lexsort((-np.abs(estimates.fisher) / estimates.errors, -values["frequency"]))
    ordered = {name: column[order] for name, column in values.items()}
    edges = pair_table(prepared.names, pairs[0][order], pairs[1][order], **ordered)
    return Stability(edges, alpha, path)


def _read_grid(alphas: ArrayLike) -> Floats:
    grid = np.unique(np.asarray(alphas, dtype=np.float64))[::-1]
    if not (grid.size and np.all((grid > 0) & (grid < np.inf))):
        raise ValueError(f"alphas must be positive numbers, not {alphas!r}.")
    return grid
