"""The effects of covariates on the parts."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from skcompo._utils.typing import Table
from skcompo.network._effects import covariate_effects
from skcompo.plotting._style import (
    AS_TEXT,
    BLUE,
    GREY,
    RED,
    Axes,
    as_texts,
    base_font,
    ensure_panels,
    label_categories,
    open_frame,
    size_in_points,
    text_width,
)

_COLUMNS = ("term", "part", "log_fold_change", "lower", "upper", "q_value")


class EffectsDisplay:
    """Each term's clearest effects with their intervals, in a panel of its own.

    Filled dots are within the false-discovery rate: red for a rise, and blue for a fall.

    Parameters
    ----------
    effects : DataFrame
        The result of :func:`~skcompo.covariate_effects`, or some of its rows.

    Attributes
    ----------
    figure_ : matplotlib Figure
    axes_ : list of matplotlib Axes
        One for each term.
    shown_ : DataFrame
        The rows that were drawn, from the bottom of each panel to its top.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from skcompo import LogitNormalCompositional
    >>> from skcompo.plotting import EffectsDisplay
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.lognormal(size=(50, 5)), columns=list("abcde"))
    >>> X["pH"] = rng.normal(7, 1, 50)
    >>> len(EffectsDisplay.from_estimator(LogitNormalCompositional(covariates="pH"), X).axes_)
    1
    """

    def __init__(self, effects: Table) -> None:
        self.effects = effects

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Table, *, groups: ArrayLike | None = None, **options: Any
    ) -> Self:
        """Estimate the effects, and draw them.

        Parameters
        ----------
        estimator, X, groups
            As in :func:`~skcompo.covariate_effects`.
        **options
            Passed to :meth:`plot`.
        """
        return cls(covariate_effects(estimator, X, groups=groups)).plot(**options)

    def plot(
        self,
        ax: Axes = None,
        *,
        terms: str | Sequence[str] | None = None,
        max_parts: int | None = 20,
        fdr: float = 0.05,
    ) -> Self:
        """Draw the effects.

        Parameters
        ----------
        ax : matplotlib Axes or a sequence of them, default=None
            One for each term, or one to divide; by default those of a new figure.
        terms : str or sequence of str, default=None
            Which terms to draw; by default all.
        max_parts : int or None, default=20
            Draw only this many parts for each term: those with the smallest q-values. The title
            counts all that are within ``fdr``.
        fdr : float, default=0.05
            The false-discovery rate up to which dots are filled.
        """
        effects = self.effects
        if missing := [name for name in _COLUMNS if name not in getattr(effects, "columns", ())]:
            raise ValueError(
                f"effects lacks the columns {missing}. Pass what covariate_effects gives."
            )
        if max_parts is not None:
            check_scalar(max_parts, "max_parts", Integral, min_val=1)
        known = effects["term"].unique().tolist()
        chosen = known if terms is None else [terms] if isinstance(terms, str) else list(terms)
        if not chosen or not set(chosen).issubset(known):
            raise ValueError(
                f"There is nothing to draw for the terms {chosen}. The table has {known}."
            )

        effects = effects.reset_index(drop=True)
        by_term = [effects[effects["term"] == term] for term in chosen]
        shown = [_clearest(rows, max_parts) for rows in by_term]
        labels = [as_texts(rows["part"], len(rows)) for rows in shown]
        width = 2.8 + max(text_width(texts, base_font()) for texts in labels) / 72
        self.axes_ = ensure_panels(ax, len(chosen), (width, 1.4 + 0.17 * max(map(len, shown))))
        for panel, term, rows, every, texts in zip(
            self.axes_, chosen, shown, by_term, labels, strict=True
        ):
            _draw_term(panel, rows, texts, fdr)
            count = f"{np.sum(every['q_value'] <= fdr)} of {len(every)} parts have q ≤ {fdr:g}"
            panel.set_title(f"{term}\n{count}", fontsize=base_font(), **AS_TEXT)
        self.shown_ = effects.loc[np.concatenate([rows.index for rows in shown])]
        self.figure_ = self.axes_[0].figure
        return self


def _clearest(rows: Table, max_parts: int | None) -> Table:
    """The rows with the smallest q-values, by the size of their effect."""
    order = np.lexsort((-rows["log_fold_change"].abs(), rows["q_value"]))
    return rows.iloc[order[:max_parts]].sort_values("log_fold_change")


def _draw_term(ax: Axes, rows: Table, labels: list[str], fdr: float) -> None:
    changes, places = rows["log_fold_change"].to_numpy(), np.arange(len(rows))
    is_clear = rows["q_value"].to_numpy() <= fdr
    colors = np.where(is_clear, np.where(changes > 0, RED, BLUE), GREY)
    ax.axvline(0, color="0.75", linewidth=0.8)
    ax.hlines(places, rows["lower"], rows["upper"], colors=colors, linewidth=1.2)
    faces = np.where(is_clear, colors, "white")
    ax.scatter(changes, places, s=20, facecolors=faces, edgecolors=colors, zorder=3)
    label_categories(ax.yaxis, labels, size_in_points(ax)[1])
    ax.set_ylim(-0.7, len(rows) - 0.3)
    ax.set_xlabel("log fold change", fontsize=base_font())
    ax.tick_params(axis="x", labelsize=base_font())
    ax.tick_params(axis="y", length=0)
    open_frame(ax)
