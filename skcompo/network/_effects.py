"""Which parts change with which covariate."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skcompo._utils.blas import one_blas_thread
from skcompo._utils.extras import import_extra
from skcompo._utils.study_design import StudyDesign
from skcompo._utils.tables import as_table, row_label
from skcompo._utils.typing import Table
from skcompo.network._preparation import check_fraction, prepare, student_inference


@one_blas_thread()
def covariate_effects(
    estimator: Any, X: Table, *, groups: ArrayLike | None = None, confidence: float = 0.95
) -> Table:
    """Estimate how each part changes with each covariate, given the other covariates.

    A composition cannot show a change that all its parts share. So each change is relative to the
    typical part of its block, and is the change in the amount itself if most parts do not respond.
    The errors allow for counting noise, detection limits and gaps.

    Parameters
    ----------
    estimator : estimator
        A density with ``covariates``: bare, at the end of a Pipeline, or the winner of a fitted
        search. It is not modified.
    X : array-like or DataFrame of shape (n_samples, n_columns)
        The parts and the covariates, as the estimator takes them. Copies of a row count once.
    groups : array-like of shape (n_samples,) or (n_samples, n_labels), default=None
        The subject, site or cage of each row. Rows of one group may be correlated.
    confidence : float, default=0.95
        The level of the intervals.

    Returns
    -------
    effects : DataFrame
        One row for each term and part, in the order of ``coef_``, with these columns:

        - ``term``: a numeric covariate, or a category that is compared with the first one.
        - ``part``: its label.
        - ``log_fold_change``: in natural logarithms, for one unit of the term.
        - ``lower``, ``upper``: its confidence interval.
        - ``p_value``, and ``q_value``: the false-discovery rate among the parts for that term, by
          Benjamini and Hochberg's method.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from skcompo import LogitNormalCompositional, covariate_effects
    >>> rng = np.random.default_rng(0)
    >>> treated = np.arange(100) < 50
    >>> amounts = rng.lognormal(3, 0.5, (100, 8))
    >>> amounts[treated, 2] *= 3
    >>> X = pd.DataFrame(rng.poisson(amounts), columns=list("abcdefgh")).assign(treated=treated)
    >>> effects = covariate_effects(LogitNormalCompositional(covariates="treated"), X)
    >>> effects.query("q_value < 0.01")[["term", "part", "log_fold_change"]].round(1)
               term part  log_fold_change
    2  treated_True    c              1.1
    """
    check_fraction(confidence, "confidence")
    X = as_table(X)
    prepared = prepare(estimator, X, StudyDesign.read(X, groups=groups))
    terms, units = prepared.density.covariate_names_, prepared.design.units
    if not len(terms):
        raise ValueError(
            "The estimator has no covariates. Join the metadata to X, and name its columns, as in "
            "CompositionalMaxEnt(covariates=['pH', 'site'])."
        )
    if groups is not None and len(alone := prepared.problem.fixed_by_terms(units)):
        row = row_label(X, prepared.rows[np.argmax(units == alone[0])])
        raise ValueError(
            f"The group of row {row!r} has a covariate's value all to itself, so that effect "
            "cannot be told from the group's own. Use smaller groups, merge categories, or leave "
            "out a covariate that only names the groups."
        )
    changes, errors, degrees_of_freedom = prepared.problem.effects(units)
    inference = student_inference(changes, errors, degrees_of_freedom, confidence)
    pandas = import_extra("pandas")
    labels = {
        "term": np.repeat(terms, len(prepared.names)),
        "part": np.tile(prepared.names, len(terms)),
    }
    numbers = {
        name: values.ravel() for name, values in {"log_fold_change": changes, **inference}.items()
    }
    return pandas.DataFrame(labels | numbers).infer_objects()
