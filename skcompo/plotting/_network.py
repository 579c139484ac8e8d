"""The network of parts."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from skcompo._utils.extras import import_extra
from skcompo._utils.pipelines import find_pairs, fitted_density
from skcompo._utils.tables import column_labels
from skcompo._utils.typing import Floats
from skcompo.plotting._layout import chords, circle_layout, detours, spring_layout
from skcompo.plotting._pairs import pair_values, read_pairs
from skcompo.plotting._style import (
    AS_TEXT,
    BLUE,
    GREY,
    ORDERED,
    RED,
    SMALLEST_FONT,
    Axes,
    add_colorbar,
    add_legend,
    base_font,
    check_choice,
    ensure_axes,
    format_signed,
    size_in_points,
    text_width,
)

_LAYOUTS = {"circle": circle_layout, "spring": spring_layout}
_WIDEST_EDGE = 2.6


class NetworkDisplay:
    """Parts as nodes, and their strongest pairs as edges: solid red above 0, dashed blue below.

    Parameters
    ----------
    weights : array or DataFrame of shape (n_parts, n_parts)
        Symmetric edge weights, 0 for no edge. A boolean matrix gives grey edges with no sign.
    labels : sequence, default=None
        The parts' names; by default a DataFrame's columns.
    node_values : array of shape (n_parts,), default=None
        Sets each node's colour and size, rescaled from the smallest value to the largest.
    node_name, edge_name : str
        What the key calls ``node_values`` and ``weights``.

    Attributes
    ----------
    figure_, ax_, nodes_, edges_ : matplotlib objects
        What :meth:`plot` drew.
    pairs_ : ndarray of shape (n_edges, 2)
        The positions of the two parts of each edge drawn, strongest last.
    positions_ : ndarray of shape (n_parts, 2)
        Where the nodes are. Pass it as ``layout`` to draw a second network alike.

    Examples
    --------
    >>> from skcompo import CompositionalMaxEnt
    >>> from skcompo.datasets import make_maxent
    >>> from skcompo.plotting import NetworkDisplay
    >>> model = CompositionalMaxEnt().fit(make_maxent(200, 6, random_state=0).data)
    >>> NetworkDisplay.from_estimator(model, max_edges=5).pairs_.shape
    (5, 2)
    """

    def __init__(
        self,
        weights: ArrayLike,
        *,
        labels: Iterable[Any] | None = None,
        node_values: ArrayLike | None = None,
        node_name: str = "",
        edge_name: str = "coupling",
    ) -> None:
        self.weights = weights
        self.labels = labels
        self.node_values = node_values
        self.node_name = node_name
        self.edge_name = edge_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        node_size: str = "mean",
        kind: str = "auto",
        edges: Any = None,
        **options: Any,
    ) -> Self:
        """Draw the network of a fitted density.

        Parameters
        ----------
        estimator : fitted density, or a Pipeline or search that holds one
            The model.
        node_size : {"mean", "fields"}, default="mean"
            Size the nodes by mean share, or by a max-ent model's ``fields_``.
        kind : str, default="auto"
            The edge weights, as in :meth:`InteractionDisplay.from_estimator`.
        edges : DataFrame or sequence of pairs, default=None
            Draw just these pairs of names, such as the stable rows of an edge table. Of a
            DataFrame, the first two columns are the pairs, and its ``partial_correlation``, if it
            has one, replaces the model's.
        **options
            Passed to :meth:`plot`.
        """
        check_choice("node_size", node_size, ["mean", "fields"])
        density, names = fitted_density(estimator)
        if node_size == "fields" and not hasattr(density, "fields_"):
            raise ValueError(f"{type(density).__name__} has no fields. Use node_size='mean'.")
        weights, edge_name = pair_values(density, kind)
        if edges is not None:
            first, second = find_pairs(names, edges)
            values, weights = weights[first, second], np.zeros_like(weights)
            if edge_name == "partial correlation" and "partial_correlation" in (
                column_labels(edges) or []
            ):
                values = edges["partial_correlation"].to_numpy()
            weights[first, second] = weights[second, first] = values
            options.setdefault("max_edges", None)
        return cls(
            weights,
            labels=names,
            node_values=density.mean_ if node_size == "mean" else density.fields_,
            node_name="mean share" if node_size == "mean" else "field h",
            edge_name=edge_name,
        ).plot(**options)

    def plot(
        self,
        ax: Axes = None,
        *,
        layout: str | ArrayLike = "auto",
        max_edges: int | str | None = "auto",
        cmap: Any = ORDERED,
    ) -> Self:
        """Draw the network.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default a new figure, which grows with the number of parts.
        layout : {"auto", "circle", "spring"} or array of shape (n_parts, 2), default="auto"
            Springs show clusters and chains better. A circle leaves more room, so ``"auto"``
            takes it for names of over 10 characters, and for over 200 parts.
        max_edges : int, "auto" or None, default="auto"
            Draw only this many of the strongest edges; the key says so. ``"auto"`` is twice the
            number of parts, and None is all. Edges that tie with the last are drawn too.
        cmap : str or Colormap, default="viridis"
            The nodes' colours.
        """
        import_extra("matplotlib")  # Before the layout, which would name the wrong extra.
        weights, labels = read_pairs(self.weights, self.labels)
        shown = _strongest(weights, max_edges)
        self.positions_ = _place(shown, layout, labels)
        on_circle = np.allclose(np.hypot(*self.positions_.T), 1)
        side = min(4 + 0.04 * len(labels), 12) + text_width(labels, 7) / 36
        ax = ensure_axes(ax, (side + 1, side + 0.4))
        ax.set_axis_off()

        diameter, font = _fit_to_axes(ax, labels, on_circle)
        areas = self._draw_nodes(ax, diameter, cmap)
        _draw_labels(ax, labels, self.positions_, np.sqrt(areas) / 2, font, on_circle)
        self._draw_edges(ax, shown, on_circle, int(np.count_nonzero(np.triu(weights))))
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _draw_nodes(self, ax: Axes, diameter: float, cmap: Any) -> Floats:
        style = {"edgecolors": "white", "linewidths": 0.6, "zorder": 3, "clip_on": False}
        if self.node_values is None:
            areas = np.full(len(self.positions_), 0.4 * diameter**2)
            self.nodes_ = ax.scatter(*self.positions_.T, s=areas, color="0.3", **style)
            return areas
        colors = import_extra("matplotlib.colors")
        values = np.asarray(self.node_values, dtype=float)
        low, high = values.min(), values.max()
        norm = (colors.LogNorm if 0 < 100 * low < high else colors.Normalize)(low, high)
        areas = diameter**2 * (0.12 + 0.88 * np.asarray(norm(values)))
        self.nodes_ = ax.scatter(
            *self.positions_.T, s=areas, c=values, norm=norm, cmap=cmap, **style
        )
        add_colorbar(ax, self.nodes_, self.node_name, height=0.4)
        return areas

    def _draw_edges(self, ax: Axes, shown: Floats, on_circle: bool, n_edges: int) -> None:
        pairs = np.argwhere(np.triu(shown))
        self.pairs_ = pairs[np.argsort(np.abs(shown[tuple(pairs.T)]), kind="stable")]
        weights = shown[tuple(self.pairs_.T)]
        top = np.abs(weights).max(initial=0)
        signed = np.asarray(self.weights).dtype != bool
        styles = [_edge_style(weight, top, signed) for weight in weights]
        self.edges_ = import_extra("matplotlib.collections").LineCollection(
            list((chords if on_circle else detours)(self.positions_, self.pairs_)),
            **{key: [style[key] for style in styles] for key in (styles[0] if styles else ())},
            alpha=0.85,
        )
        ax.add_collection(self.edges_, autolim=False)
        if not signed:
            return
        title = self.edge_name if top else f"no {self.edge_name} differs from 0"
        if len(weights) < n_edges:
            title += f" (strongest {len(weights):,} of {n_edges:,})"
        examples = [sign * top / share for sign, share in [(1, 1), (1, 4), (-1, 4), (-1, 1)] if top]
        line = import_extra("matplotlib.lines").Line2D
        add_legend(
            ax,
            [line([], [], **_edge_style(weight, top, signed)) for weight in examples],
            [format_signed(float(f"{weight:.2g}"), "+,g") for weight in examples],
            title=title,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=4,
            columnspacing=1,
            handlelength=2.6,
            borderaxespad=0,
        )


def _strongest(weights: Floats, max_edges: int | str | None) -> Floats:
    if not np.allclose(weights, weights.T, atol=1e-9 * np.abs(weights).max()):
        raise ValueError("Edges have no direction, so weights must be a symmetric matrix.")
    if max_edges is None:
        return weights
    limit = 2 * len(weights) if max_edges == "auto" else max_edges
    limit = check_scalar(limit, "max_edges", Integral, min_val=1)
    sizes = np.sort(np.abs(weights[np.triu_indices(len(weights), 1)]))
    return np.where(np.abs(weights) >= sizes[-limit:][0], weights, 0)


def _place(weights: Floats, layout: str | ArrayLike, labels: list[str]) -> Floats:
    if isinstance(layout, str):
        check_choice("layout", layout, ["auto", *_LAYOUTS])
        if layout == "auto":
            layout = "circle" if len(labels) > 200 or max(map(len, labels)) > 10 else "spring"
        return _LAYOUTS[layout](weights)
    positions = np.array(layout, dtype=float)
    if positions.shape != (len(weights), 2):
        raise ValueError(f"layout must have shape {(len(weights), 2)}; got {positions.shape}.")
    if np.hypot(*positions.T).max() > 1 + 1e-9:
        positions -= (positions.min(axis=0) + positions.max(axis=0)) / 2
        positions /= np.hypot(*positions.T).max()
    return positions


def _fit_to_axes(ax: Axes, labels: list[str], on_circle: bool) -> tuple[float, float]:
    """Leave room for the labels around the unit disc; return node and font sizes in points."""
    width, height = size_in_points(ax)
    half = min(0.95 * width, height) / 2
    if on_circle:
        radius = max(half - text_width(labels, 7), half / 2)
        pitch = 2 * np.pi * radius / len(labels)
        diameter = min(22, 0.95 * pitch)
        font = min(base_font(), 0.8 * pitch, (0.62 * half - diameter / 2) / text_width(labels, 1))
        margin = text_width(labels, font) + diameter / 2
    else:
        pitch = 1.4 * half / np.sqrt(len(labels))
        diameter = min(22, 0.45 * pitch)
        font = min(base_font(), 1.1 * pitch / text_width(labels, 1))
        margin = max(text_width(labels, font) / 2, diameter / 2 + font)
    reach = half / (half - margin)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    return diameter, max(font, SMALLEST_FONT)


def _draw_labels(
    ax: Axes, labels: list[str], positions: Floats, radii: Floats, font: float, on_circle: bool
) -> None:
    halo = {"boxstyle": "round,pad=0.08", "facecolor": "white", "linewidth": 0, "alpha": 0.75}
    for label, position, radius in zip(labels, positions, radii, strict=True):
        if on_circle:
            left = position[0] < -1e-9
            offset = position * (radii.max() + 2)
            angle = np.degrees(np.arctan2(position[1], position[0])) + 180 * left
            style = {"ha": "right" if left else "left", "va": "center", "rotation": angle}
            if len(labels) <= 8:
                style.update(rotation=0, ha=style["ha"] if abs(position[0]) > 0.1 else "center")
                offset = offset + np.array([0, position[1] * font / 2])
        else:
            offset, style = np.array([0, -radius - 1]), {"ha": "center", "va": "top", "bbox": halo}
        ax.annotate(
            label,
            position,
            offset,
            textcoords="offset points",
            fontsize=font,
            rotation_mode="anchor",
            zorder=4,
            **style,
            **AS_TEXT,
        )


def _edge_style(weight: float, top: float, signed: bool) -> dict[str, Any]:
    if not signed:
        return {"color": GREY, "linestyle": "solid", "linewidth": 0.8}
    return {
        "color": RED if weight > 0 else BLUE,
        "linestyle": "solid" if weight > 0 else (0, (2.5, 1.2)),
        "linewidth": max(_WIDEST_EDGE * np.sqrt(abs(weight) / top), 0.3),
    }
