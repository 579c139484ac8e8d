"""A fitted network as a graph, whose labels and values GraphML can hold."""

import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skcompo._density.fitting.gaussian import has_couplings
from skcompo._utils.extras import import_extra
from skcompo._utils.labels import is_gap
from skcompo._utils.pipelines import find_pairs, fitted_density
from skcompo._utils.tables import column_labels, take_column
from skcompo.network._edges import edge_weights, ranked_pairs

# XML has no way to write these, so one of them in a label would make the whole file unreadable.
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Cytoscape keeps the name "interaction" for a text column of its own, and would drop our numbers.
_K_ATTRIBUTE = "interaction_K"


def to_networkx(model: Any, *, edges: Any = None) -> Any:
    """Turn a fitted network into a graph that ``networkx.write_graphml`` can save for Cytoscape.

    Parameters
    ----------
    model : estimator
        A fitted density: bare, at the end of a Pipeline, or the winner of a search.
    edges : DataFrame or sequence of pairs, default=None
        Include just these pairs of names, such as the stable rows of an edge table. A DataFrame's
        first two columns are the pairs, and its others become attributes of the edges, except
        where a value is missing. If it has a ``partial_correlation``, as the table of
        :func:`stability` does, that is the weight, in place of the model's own.

    Returns
    -------
    graph : networkx.Graph
        A node for every part, with its ``mean_share`` and, for the max-ent density, its
        ``field``. A label that repeats gets a number, as in ``"unknown (2)"``, and control
        characters that XML forbids are spelt out. By default the edges are those of
        :func:`edges`. Each has a signed ``weight`` (the partial correlation, or K for three
        parts or fewer), its size as ``strength``, its ``sign``, its ``partial_correlation`` and
        ``coupling``, and K as ``interaction_K``.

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
    weights = edge_weights(density)
    rows, columns = ranked_pairs(density, weights) if edges is None else find_pairs(names, edges)
    listed = _listed_attributes(edges)
    for place, (row, column) in enumerate(zip(rows.tolist(), columns.tolist(), strict=True)):
        attributes = {label: values[place] for label, values in listed.items() if place in values}
        weight = float(weights[row, column])
        # The table's estimates and the model's are never mixed in one edge.
        if not (has_couplings(len(nodes)) and "partial_correlation" in attributes):
            attributes["partial_correlation"] = float(density.partial_correlations_[row, column])
            attributes["coupling"] = float(density.couplings_[row, column])
        else:
            weight = float(attributes["partial_correlation"])
        attributes[_K_ATTRIBUTE] = float(density.interactions_[row, column])
        attributes |= {"weight": weight, "strength": abs(weight), "sign": int(np.sign(weight))}
        graph.add_edge(nodes[row], nodes[column])
        graph.edges[nodes[row], nodes[column]].update(attributes)
    return graph


def _listed_attributes(edges: Any) -> dict[str, dict[int, Any]]:
    """An edge table's columns after the pair: for each, the values that are there, by row."""
    listed = {}
    for position, label in list(enumerate(column_labels(edges) or []))[2:]:
        entries = enumerate(take_column(edges, position).to_list())
        values = {row: _attribute(value) for row, value in entries if not _is_absent(value)}
        is_text = all(isinstance(value, str) for value in values.values())
        name = _K_ATTRIBUTE if label == "interaction" and not is_text else _escape(label)
        listed[name] = values
    return listed


def _is_absent(value: Any) -> bool:
    """Whether this is a missing value. An infinite one, such as the end of an interval, is not."""
    return is_gap(value) and not (isinstance(value, float) and np.isinf(value))


def _attribute(value: Any) -> bool | int | float | str:
    """The value as one of the types that GraphML has. Dates and the like become text."""
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, bool | int | float) else _escape(value)


def _distinct(names: NDArray[np.object_]) -> list[Any]:
    """Node keys. A graph, or its GraphML file, would merge parts whose labels read the same."""
    labels = [_writable(name) for name in names]
    taken = set(map(str, labels))
    seen: Counter[str] = Counter()
    nodes = []
    for name in labels:
        text = str(name)
        seen[text] += 1
        if seen[text] > 1:
            while (name := f"{text} ({seen[text]})") in taken:
                seen[text] += 1
            taken.add(name)
        nodes.append(name)
    return nodes


def _writable(name: Any) -> Any:
    """The label itself if it can be a node of a GraphML file, or else text that can."""
    text = _escape(name)
    return name if name is not None and text == str(name) else text


def _escape(value: Any) -> str:
    """The value as text, with the characters that XML forbids spelt out."""
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], str(value))
