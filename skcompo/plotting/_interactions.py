"""The heat map of all pairs."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skcompo._utils.extras import import_extra
from skcompo._utils.pipelines import fitted_density
from skcompo._utils.typing import Floats
from skcompo.plotting._pairs import hide_diagonal, linked_order, pair_values, read_pairs
from skcompo.plotting._style import (
    SIGNED,
    Axes,
    add_colorbar,
    check_choice,
    ensure_axes,
    format_signed,
    label_square,
    text_width,
)


class InteractionDisplay:
    """Heat map of a signed value for every pair of parts: red above zero, blue below.

    Parameters
    ----------
    matrix : array or DataFrame of shape (n_parts, n_parts)
        The values. The diagonal is not drawn.
    labels : sequence, default=None
        The parts' names; by default a DataFrame's columns.
    value_name : str, default="coupling"
        The label of the colour bar.

    Attributes
    ----------
    figure_, ax_, image_, colorbar_ : matplotlib objects
        What :meth:`plot` drew.
    order_ : ndarray of shape (n_parts,)
        The parts' positions in ``matrix``, in the order drawn.

    Examples
    --------
    >>> from skcompo import CompositionalMaxEnt
    >>> from skcompo.datasets import make_maxent
    >>> from skcompo.plotting import InteractionDisplay
    >>> model = CompositionalMaxEnt().fit(make_maxent(200, 6, random_state=0).data)
    >>> InteractionDisplay.from_estimator(model).value_name
    'partial correlation'
    """

    def __init__(
        self,
        matrix: ArrayLike,
        *,
        labels: Iterable[Any] | None = None,
        value_name: str = "coupling",
    ) -> None:
        self.matrix = matrix
        self.labels = labels
        self.value_name = value_name

    @classmethod
    def from_estimator(cls, estimator: Any, *, kind: str = "auto", **options: Any) -> Self:
        """Draw the pairs of a fitted density.

        Parameters
        ----------
        estimator : fitted density, or a Pipeline or search that holds one
            The model.
        kind : str, default="auto"
            ``"partial_correlations"``, ``"couplings"``, ``"interactions"`` (K), or ``"centered"``
            for K less its mean over pairs. ``"auto"`` takes the partial correlations, except with
            three parts or fewer, where they are all 0.
        **options
            Passed to :meth:`plot`.
        """
        density, names = fitted_density(estimator)
        matrix, name = pair_values(density, kind)
        return cls(matrix, labels=names, value_name=name).plot(**options)

    def plot(
        self, ax: Axes = None, *, scale: str = "log", cluster: bool = False, cmap: Any = SIGNED
    ) -> Self:
        """Draw the heat map.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default a new figure, which grows with the number of parts.
        scale : {"log", "linear"}, default="log"
            ``"log"`` is logarithmic in each sign, and linear near 0.
        cluster : bool, default=False
            Reorder the parts so that strongly linked ones are neighbours.
        cmap : str or Colormap, default="RdBu_r"
            A diverging colour map. Its middle stands for 0.
        """
        check_choice("scale", scale, ["log", "linear"])
        values, labels = read_pairs(self.matrix, self.labels)
        self.order_ = linked_order(values) if cluster else np.arange(len(values))
        side = np.clip(3 + 0.065 * len(values), 0, 12) + text_width(labels, 8) / 72
        ax = ensure_axes(ax, (side + 1, side))
        norm, ticks = _color_scale(values, scale)
        self.image_ = ax.imshow(
            hide_diagonal(values[np.ix_(self.order_, self.order_)]),
            cmap=import_extra("matplotlib").colormaps.get_cmap(cmap).with_extremes(bad="0.75"),
            norm=norm,
            interpolation="none" if len(values) <= 500 else "antialiased",
        )
        label_square(ax, [labels[part] for part in self.order_])
        self.colorbar_ = add_colorbar(
            ax, self.image_, self.value_name, ticks=ticks, format=lambda x, _: format_signed(x)
        )
        self.colorbar_.minorticks_off()
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _color_scale(values: Floats, scale: str) -> tuple[Any, Floats | None]:
    """A norm that is symmetric about 0, and the ticks for its colour bar."""
    colors = import_extra("matplotlib.colors")
    sizes = np.abs(values[values != 0])
    top = sizes.max() if sizes.size else 1.0
    if scale == "linear" or not sizes.size:
        return colors.Normalize(-top, top), None
    # The weaker half of the pairs, which is mostly noise, stays pale in the linear zone.
    lowest = np.round(np.log10(np.clip(np.median(sizes), top / 1000, top / 4)))
    ticks = 10 ** np.arange(lowest, np.floor(np.log10(top)) + 1)
    leading = np.floor(top / ticks[-1])
    if leading >= 3:
        ticks = np.append(ticks, leading * ticks[-1])
    norm = colors.SymLogNorm(10**lowest, linscale=0.3, vmin=-top, vmax=top)
    return norm, np.concatenate([-ticks[::-1], [0], ticks])
