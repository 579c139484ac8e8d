"""A fitted network as a table."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skcompo._density.fitting.gaussian import has_couplings
from skcompo._utils.extras import import_extra
from skcompo._utils.pipelines import fitted_density
from skcompo._utils.typing import Floats, Integers, Table


def edges(model: Any) -> Table:
    """List a fitted network's pairs of parts, strongest first.

    Under an L1 penalty, pairs whose coupling is zero are left out. With three parts or fewer
    no coupling can be told from the parts' own terms: then a warning says so, and every pair is
    listed by the size of K.

    Parameters
    ----------
    model : estimator
        A fitted density: bare, at the end of a Pipeline, or the winner of a search.

    Returns
    -------
    edges : DataFrame
        One row a pair. ``source`` and ``target`` are the parts' labels, in the order of the
        table's columns; edges have no direction. ``partial_correlation`` is the direct
        association, from -1 to 1, and ``coupling`` is the same before that scaling.
        ``interaction`` is K.

    Examples
    --------
    >>> from skcompo import LogitNormalCompositional
    >>> from skcompo.datasets import make_logit_normal
    >>> from skcompo.network import edges
    >>> X = make_logit_normal(200, 10, random_state=0).data
    >>> list(edges(LogitNormalCompositional(l1_ratio=1).fit(X)))
    ['source', 'target', 'coupling', 'interaction', 'partial_correlation']
    """
    density, names = fitted_density(model)
    rows, columns = ranked_pairs(density, edge_weights(density))
    return pair_table(
        names,
        rows,
        columns,
        coupling=density.couplings_[rows, columns],
        interaction=density.interactions_[rows, columns],
        partial_correlation=density.partial_correlations_[rows, columns],
    )


def pair_table(
    names: NDArray[np.object_], rows: Integers, columns: Integers, /, **values: NDArray[Any]
) -> Table:
    """A DataFrame of the named pairs and their values."""
    pandas = import_extra("pandas")
    labels = pandas.Series(names).infer_objects().array
    return pandas.DataFrame({"source": labels[rows], "target": labels[columns], **values})


def edge_weights(density: Any) -> Floats:
    """The matrix that ranks the pairs: partial correlations or, up to three parts, K."""
    if has_couplings(len(density.couplings_)):
        return density.partial_correlations_
    warnings.warn(
        "With three parts or fewer, direct couplings cannot be told from the parts' own "
        "terms, and are all 0. Pairs are reported by their interaction K instead.",
        UserWarning,
        stacklevel=3,
    )
    return density.interactions_


def ranked_pairs(density: Any, weights: Floats) -> tuple[Integers, Integers]:
    """The rows and columns of the pairs to report, strongest first."""
    rows, columns = np.triu_indices(len(weights), k=1)
    sizes = np.abs(weights[rows, columns])
    selects = density.l1_ratio > 0 and has_couplings(len(weights))
    kept = np.flatnonzero(sizes) if selects else np.arange(len(sizes))
    order = kept[np.argsort(-sizes[kept], kind="stable")]
    return rows[order], columns[order]
