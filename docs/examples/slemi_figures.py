"""Redraw Figs. 2 and 3 of Jetka et al. (2019), Information-theoretic analysis of multivariate
single-cell signaling responses, PLoS Computational Biology 15, e1007132."""

import argparse
from pathlib import Path
from time import process_time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from benchmarks.nearest_neighbours import knn_capacity
from skcompo import ChannelCapacity
from skcompo.datasets import fetch_nfkb, make_dose_response
from skcompo.information import capacity_curve
from skcompo.plotting import CapacityCurveDisplay, PCDDifferenceDisplay, PCDDisplay, ResponseDisplay

PUBLISHED = ChannelCapacity(method="slemi", max_iter=100, tol=0)
METHODS = {
    "published recipe": ("#0072B2", "o", lambda X, y: PUBLISHED.fit(X, y).capacity_),
    "held out (default)": ("#009E73", "s", lambda X, y: ChannelCapacity().fit(X, y).capacity_),
    "nearest neighbours": ("#D55E00", "^", knn_capacity),
}


def read_cells(table, data_home):
    """Responses under their times in minutes, and doses in ng/ml, of the cells without gaps."""
    if table is None:
        cells = fetch_nfkb(data_home=data_home)
        X = cells.data.set_axis(cells.times, axis=1)
        y = cells.target.str.removesuffix("ng").astype(float)
    else:
        frame = pd.read_csv(table)
        X = frame.filter(regex=r"^t\d+$").rename(columns=lambda name: int(name[1:]))
        y = frame["dose"]
    X = X.dropna()
    return X, y[X.index].rename("TNF-α")


def figure_2(X, y, n_resamples):
    figure = plt.figure(figsize=(14, 10), layout="constrained")
    rows = figure.subfigures(3, height_ratios=[2.3, 3, 4.4])
    traces = rows[0].subplots(1, 4, sharey=True)
    ResponseDisplay.from_data(X, y, doses=[0, 0.1, 1, 100], kind="cells", ax=traces)
    traces[0].set(ylabel="NF-κB response", ylim=(0, 12))

    curve = capacity_curve(PUBLISHED, X, y, times=X.columns, n_resamples=n_resamples, n_jobs=-1)
    curves = rows[1].subplots(1, 2)
    for ax, kind in zip(curves, ["point", "series"], strict=True):
        CapacityCurveDisplay(curve).plot(ax, kind=kind)
        ax.set_ylim(0, 1.4)
    for ax in [*traces, *curves]:
        ax.set_xlabel("minutes")

    point, series = curve.point_pcd.value[X.columns.get_loc(21)], curve.series_pcd.value[-1]
    pies = rows[2].subplots(1, 3)
    PCDDisplay(point, inputs=curve.inputs).plot(pies[0])
    PCDDisplay(series, inputs=curve.inputs).plot(pies[1])
    PCDDifferenceDisplay(series, point, inputs=curve.inputs).plot(pies[2])
    for ax, title in zip(pies, ["minute 21", "whole series", "series less minute 21"], strict=True):
        ax.set(title=title, xlabel="TNF-α (ng/ml)")
    letter([traces[0], *curves, *pies])
    return figure


def repeat(estimate, n_repeats, n_cells=1000, n_inputs=11):
    """Bits and seconds, each of shape (n_repeats,), on fresh draws of the log-normal channel."""
    results = []
    for seed in range(n_repeats):
        cells = make_dose_response(n_cells, random_state=seed)
        rows = cells.target <= cells.doses[n_inputs - 1]
        X, y = np.log(cells.data[rows]), cells.target[rows]
        start = process_time()
        results.append((estimate(X, y), process_time() - start))
    return np.transpose(results)


def figure_3(n_repeats):
    figure, axes = plt.subplot_mosaic("AAABBB;CCDDEE", figsize=(12, 7), layout="constrained")
    cells = make_dose_response(1000, random_state=0)
    ResponseDisplay.from_data(cells.data, cells.target, log=True, ax=axes["A"])

    sizes, inputs, neighbours = [50, 100, 200, 500, 1000, 2000], [2, 5, 8, 11], [2, 5, 10, 25, 50]
    for name, (color, marker, estimate) in METHODS.items():
        style = {"color": color, "marker": marker, "markersize": 4, "label": name}
        bits, seconds = np.stack([repeat(estimate, n_repeats, size) for size in sizes], axis=1)
        axes["B"].errorbar(sizes, bits.mean(axis=1), bits.std(axis=1, ddof=1), capsize=2, **style)
        axes["D"].plot(sizes, 1000 * np.median(seconds, axis=1), **style)
        seconds = [repeat(estimate, min(n_repeats, 5), n_inputs=m)[1] for m in inputs]
        axes["E"].plot(inputs, 1000 * np.median(seconds, axis=1), **style)
    bits = [repeat(lambda X, y, k=k: knn_capacity(X, y, k=k), n_repeats)[0] for k in neighbours]
    axes["C"].errorbar(neighbours, np.mean(bits, axis=1), np.std(bits, axis=1, ddof=1), **style)

    axes["B"].set(xlabel="cells for each input", ylabel="capacity (bits)", xscale="log")
    axes["C"].set(xlabel="neighbours k", ylabel="capacity (bits)")
    axes["D"].set(xlabel="cells for each input", ylabel="CPU time (ms)")
    axes["E"].set(xlabel="inputs", ylabel="CPU time (ms)")
    for panel in "BC":
        axes[panel].axhline(cells.capacity, color="black", label="true capacity")
    for panel in "BCDE":
        axes[panel].spines[["top", "right"]].set_visible(False)
    axes["B"].legend(frameon=False)
    letter(axes.values())
    return figure


def letter(axes):
    for ax, name in zip(axes, "ABCDEF", strict=False):
        ax.set_title(name, loc="left", fontweight="bold")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="folder for the pictures")
    parser.add_argument("--data-home", help="folder that holds, or is to hold, the authors' file")
    parser.add_argument("--table", help="instead, a CSV file with columns dose, t0, t3, t6, ...")
    parser.add_argument("--repeats", type=int, default=20, help="behind each band and error bar")
    arguments = parser.parse_args()

    arguments.output.mkdir(parents=True, exist_ok=True)
    X, y = read_cells(arguments.table, arguments.data_home)
    figure_2(X, y, arguments.repeats).savefig(arguments.output / "slemi-figure-2.png", dpi=85)
    figure_3(arguments.repeats).savefig(arguments.output / "slemi-figure-3.png", dpi=85)
