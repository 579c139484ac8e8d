"""A fitted network as a table or a graph."""

import warnings
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skcompo._extras import import_extra
from skcompo._pipelines import fitted_density
from skcompo._simplex.precision import has_couplings
from skcompo._typing import Floats, Integers, Table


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
        table's columns; edges have no direction. ``coupling`` is the direct association, which
        has no unit and is positive when the two parts rise together. ``interaction`` is K.

    Examples
    --------
    >>> from skcompo import LogitNormalCompositional
    >>> from skcompo.datasets import make_logit_normal
    >>> from skcompo.network import edges
    >>> X = make_logit_normal(200, 10, random_state=0).data
    >>> list(edges(LogitNormalCompositional(l1_ratio=1).fit(X)))
    ['source', 'target', 'coupling', 'interaction']
    """
    density, names = fitted_density(model)
    rows, columns, _ = _ranked_pairs(density)
    return pair_table(
        names,
        rows,
        columns,
        coupling=density.couplings_[rows, columns],
        interaction=density.interactions_[rows, columns],
    )


def to_networkx(model: Any) -> Any:
    """Turn a fitted network into a graph that ``networkx.write_graphml`` can save for Cytoscape.

    Parameters
    ----------
    model : estimator
        A fitted density: bare, at the end of a Pipeline, or the winner of a search.

    Returns
    -------
    graph : networkx.Graph
        A node for every part, with its ``mean_share`` and, for the max-ent density, its
        ``field``. A label that repeats gets a number, as in ``"unknown (2)"``. The edges are
        those of :func:`edges`, with a signed ``weight`` (the coupling, or K for three parts or
        fewer), its size as ``strength``, its ``sign``, and ``coupling`` and ``interaction``.

    Examples
    --------
    >>> from skcompo import LogitNormalCompositional
    >>> from skcompo.datasets import make_logit_normal
    >>> from skcompo.network import to_networkx
    >>> X = make_logit_normal(200, 10, random_state=0).data
    >>> to_networkx(LogitNormalCompositional(l1_ratio=1).fit(X)).number_of_nodes()
    10
    """
    graph = import_extra("networkx").Graph()
    density, names = fitted_density(model)
    nodes = _distinct(names)
    for position, node in enumerate(nodes):
        graph.add_node(node, mean_share=float(density.mean_[position]))
        if hasattr(density, "fields_"):
            graph.nodes[node]["field"] = float(density.fields_[position])
    for row, column, weight in zip(*(a.tolist() for a in _ranked_pairs(density)), strict=True):
        graph.add_edge(
            nodes[row],
            nodes[column],
            weight=weight,
            strength=abs(weight),
            sign=(weight > 0) - (weight < 0),
            coupling=float(density.couplings_[row, column]),
            interaction=float(density.interactions_[row, column]),
        )
    return graph


def pair_table(
    names: NDArray[np.object_], rows: Integers, columns: Integers, /, **values: NDArray[Any]
) -> Table:
    """A DataFrame of the named pairs and their values."""
    pandas = import_extra("pandas")
    labels = pandas.Series(names).infer_objects().array
    return pandas.DataFrame({"source": labels[rows], "target": labels[columns], **values})


def _ranked_pairs(density: Any) -> tuple[Integers, Integers, Floats]:
    """Rows, columns and signed weights of the pairs to report, strongest first."""
    rows, columns = np.triu_indices(len(density.couplings_), k=1)
    weights = density.couplings_[rows, columns]
    kept = np.arange(len(weights))
    if not has_couplings(len(density.couplings_)):
        warnings.warn(
            "With three parts or fewer, direct couplings cannot be told from the parts' own "
            "terms, and are all 0. Pairs are reported by their interaction K instead.",
            UserWarning,
            stacklevel=3,
        )
        weights = density.interactions_[rows, columns]
    elif density.l1_ratio > 0:
        kept = np.flatnonzero(weights)
    order = kept[np.argsort(-np.abs(weights[kept]), kind="stable")]
    return rows[order], columns[order], weights[order]


def _distinct(names: NDArray[np.object_]) -> list[Any]:
    """Node keys. A graph, or its GraphML file, would merge parts whose labels read the same."""
    taken = set(map(str, names))
    seen: Counter[str] = Counter()
    nodes = []
    for name in names:
        text = str(name)
        seen[text] += 1
        if seen[text] > 1:
            while (name := f"{text} ({seen[text]})") in taken:
                seen[text] += 1
            taken.add(name)
        nodes.append(text if name is None else name)
    return nodes
