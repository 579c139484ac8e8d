"""Redraw Figs. 2 to 5 of Weistuch et al. (2022), The maximum entropy principle for compositional
data, BMC Bioinformatics."""

import argparse
from itertools import permutations
from pathlib import Path

import matplotlib.pyplot as plt
import mpltern  # noqa: F401  (registers the ternary projection)
import numpy as np

from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.datasets import fetch_metabric, make_lotka_volterra
from skcompo.plotting import (
    InteractionDisplay,
    MomentsDisplay,
    NetworkDisplay,
    TernaryDensityDisplay,
)

REGIMES = {"mutualism": 0.6, "neutralism": 1.2, "competition": 4.0}
COLORS = ["#0072B2", "#D55E00", "#009E73"]


def fit_as_published(X):
    return CompositionalMaxEnt(alpha=0, method="pseudolikelihood", reference=-1).fit(X)


def simulate(competition):
    community = make_lotka_volterra(competition=competition, random_state=0)
    # The species are interchangeable, so the paper fits every order of the columns at once.
    community.X = np.vstack([community.data[:, order] for order in permutations(range(3))])
    community.model = fit_as_published(community.X)
    return community


def figure_2(communities):
    figure = plt.figure(figsize=(11.5, 9), layout="constrained")
    grid = figure.add_gridspec(3, 3)
    for row, (regime, community) in enumerate(communities.items()):
        ax = figure.add_subplot(grid[row, 0])
        ax.set_prop_cycle(color=COLORS, linestyle=["-", "--", ":"])
        ax.plot(community.times[:120], community.abundances[:120], label=["x0", "x1", "x2"])
        ax.set(title=f"{regime}, α = {REGIMES[regime]}", xlabel="time", ylabel="abundance")
        ax.set_ylim(0, 1.7)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(ncols=3, frameon=False, loc="upper center")

        ax = figure.add_subplot(grid[row, 1], projection="ternary")
        ax.tribin(*community.X.T, gridsize=12, cmap="Blues", vmin=0, edgecolors="face")
        ax.tick_params(labelsize=8, labelrotation="horizontal")
        ax.set_title("simulated shares")

        ax = figure.add_subplot(grid[row, 2], projection="ternary")
        TernaryDensityDisplay.from_estimator(community.model, ax=ax)
        ax.set_title(f"max-ent fit, K = {community.model.interactions_[0, 1]:.1f}")
    return figure


def figure_3(tumours, model):
    network = NetworkDisplay(tumours.adjacency > 0, node_values=model.fields_, node_name="field h")
    return network.plot().figure_


def figure_4(tumours, model):
    figure, axes = plt.subplots(1, 3, figsize=(14, 4.1), layout="constrained")
    logit_normal = LogitNormalCompositional(alpha=0).fit(tumours.data)
    shares = tumours.data.div(tumours.data.sum(axis=1), axis=0)
    InteractionDisplay.from_estimator(model, kind="centered", ax=axes[0])
    InteractionDisplay.from_estimator(logit_normal, kind="centered", ax=axes[1])
    InteractionDisplay(1e6 * shares.cov(), value_name="covariance × 10⁶").plot(
        axes[2], scale="linear"
    )
    for ax, title in zip(axes, ["max-ent", "logit-normal", "data"], strict=True):
        ax.set_title(title)
    return figure


def figure_5(communities):
    figure, ax = plt.subplots(figsize=(4, 4), layout="constrained")
    for (regime, community), color, marker in zip(communities.items(), COLORS, "os^", strict=True):
        style = {"color": color, "marker": marker, "label": regime}
        MomentsDisplay.from_estimator(
            community.model, community.X, n_draws=20_000, moments="covariance", ax=ax, **style
        )
    ax.legend(frameon=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="folder for the pictures")
    parser.add_argument("--data-home", help="folder that holds, or is to hold, the authors' files")
    arguments = parser.parse_args()

    tumours = fetch_metabric(data_home=arguments.data_home)
    model = fit_as_published(tumours.data)
    communities = {regime: simulate(competition) for regime, competition in REGIMES.items()}
    figures = {
        2: figure_2(communities),
        3: figure_3(tumours, model),
        4: figure_4(tumours, model),
        5: figure_5(communities),
    }
    arguments.output.mkdir(parents=True, exist_ok=True)
    for number, figure in figures.items():
        figure.savefig(arguments.output / f"maxent-figure-{number}.png", dpi=90)
