"""Reading matrices over pairs, and arranging their parts so that linked ones lie together."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import squareform

from skcompo._density.fitting.gaussian import has_couplings
from skcompo._utils.tables import column_labels
from skcompo._utils.typing import Floats, Integers
from skcompo.plotting._style import as_texts, check_choice

_MOST_PARTS_TO_ORDER_OPTIMALLY = 500


def read_pairs(
    matrix: ArrayLike, labels: Iterable[Any] | None, *, allow_nan: bool = False
) -> tuple[Floats, list[str]]:
    """A float copy of a square matrix with a zero diagonal, and its labels as text."""
    values = np.array(matrix, dtype=float, order="C")
    if values.ndim != 2 or values.shape[0] != values.shape[1] or len(values) < 2:
        raise ValueError(f"Expected a square matrix, at least 2 x 2; got shape {values.shape}.")
    texts = as_texts(column_labels(matrix) if labels is None else labels, len(values))
    np.fill_diagonal(values, 0)
    for i, j in np.argwhere(np.isinf(values) if allow_nan else ~np.isfinite(values))[:1]:
        raise ValueError(f"The entry for {texts[i]!r} and {texts[j]!r} is {values[i, j]}.")
    return values, texts


def hide_diagonal(values: Floats) -> Floats:
    return np.ma.array(values, mask=np.eye(len(values), dtype=bool) | np.isnan(values))


def pair_values(density: Any, kind: str) -> tuple[Floats, str]:
    """The matrix of a fitted density that ``kind`` asks for, and what to call its entries."""
    check_choice(
        "kind", kind, ["auto", "partial_correlations", "couplings", "interactions", "centered"]
    )
    K = density.interactions_
    if kind == "auto":
        kind = "partial_correlations" if has_couplings(len(K)) else "interactions"
    if kind == "partial_correlations":
        return density.partial_correlations_, "partial correlation"
    if kind == "couplings":
        return density.couplings_, "coupling"
    if kind == "interactions":
        return K, "interaction K"
    off_diagonal = ~np.eye(len(K), dtype=bool)
    return (K - K[off_diagonal].mean()) * off_diagonal, "interaction K, less its mean"


def path_lengths(weights: Floats) -> Floats:
    """Distances through the network, where an edge is from 1 (strongest) to 2 long."""
    size = np.abs(weights)
    lengths = np.where(size > 0, 2 - size / (size.max() or 1), 0)
    distances = shortest_path(lengths, directed=False)
    apart = np.isinf(distances)
    return np.where(apart, distances[~apart].max() + 1, distances)


def linked_order(weights: Floats) -> Integers:
    """An order of the parts in which strongly linked ones are near each other."""
    tree = linkage(
        squareform(path_lengths(weights), checks=False),
        "average",
        optimal_ordering=len(weights) <= _MOST_PARTS_TO_ORDER_OPTIMALLY,
    )
    return leaves_list(tree)
