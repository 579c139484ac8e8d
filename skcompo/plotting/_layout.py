"""Where the nodes of a network go. Both layouts fill the unit disc and keep nodes apart."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from skcompo._extras import import_extra
from skcompo._typing import Floats
from skcompo.plotting._pairs import linked_order, path_lengths

_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def circle_layout(weights: Floats) -> Floats:
    """Evenly spaced, clockwise from the top, with linked nodes near each other."""
    angles = 2 * np.pi * np.argsort(linked_order(weights)) / len(weights)
    return np.column_stack([np.sin(angles), np.cos(angles)])


def spring_layout(weights: Floats) -> Floats:
    """Kamada and Kawai's layout, snapped to evenly spread places so that no nodes collide."""
    networkx = import_extra("networkx")
    nodes = range(len(weights))
    placed = networkx.kamada_kawai_layout(
        networkx.empty_graph(nodes),
        dist={node: dict(enumerate(row)) for node, row in enumerate(path_lengths(weights))},
        pos=dict(enumerate(circle_layout(weights))),
    )
    wanted = np.array([placed[node] for node in nodes])
    # The seeds of a sunflower: unlike on a grid, edges seldom run through other nodes.
    seeds = np.arange(int(1.6 * len(weights))) + 0.5
    angles = seeds * _GOLDEN_ANGLE
    places = np.sqrt(seeds / seeds[-1])[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return places[linear_sum_assignment(cdist(wanted, places, "sqeuclidean"))[1]]
