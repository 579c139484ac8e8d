"""How far estimates of capacity fall from the truth, and what they report for no signal."""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import write_table
from benchmarks.nearest_neighbours import knn_capacity
from skcompo import ChannelCapacity
from skcompo.datasets import make_dose_response

COMMAND = "Made by `python -m benchmarks.capacity_accuracy`."
METHODS = {
    "default": lambda X, y: ChannelCapacity().fit(X, y).capacity_,
    "published recipe": lambda X, y: ChannelCapacity(method="slemi").fit(X, y).capacity_,
    "10 nearest neighbours": knn_capacity,
}


def errors(methods, n_cells, family, n_noise_columns, n_runs):
    """The true capacity, and each method's errors, of shape (n_methods, n_runs)."""
    studies = [
        make_dose_response(n_cells, family=family, n_noise_columns=n_noise_columns, random_state=k)
        for k in range(n_runs)
    ]
    table = [[method(s.data, s.target) - s.capacity for s in studies] for method in methods]
    return studies[0].capacity, np.array(table)


def describe(family, n_noise_columns):
    return f"{family}, one column of {n_noise_columns + 1}" if n_noise_columns else family


def families(n_runs=5):
    names = ["saturating", "normal", "gamma", "exponential", "lognormal", "variance"]
    names += ["pulse", "oscillation"]
    rows, default = [], []
    for family, n_noise_columns in [*((name, 0) for name in names), ("lognormal", 29)]:
        truth, table = errors(METHODS.values(), 2000, family, n_noise_columns, n_runs)
        means = [f"{mean:+.3f}" for mean in table.mean(axis=1)]
        worst = f"{np.abs(table[0]).max():.3f}"
        rows.append(
            [describe(family, n_noise_columns), f"{truth:.3f}", means[0], worst, *means[1:]]
        )
        default.append(table[0])
    write_table(
        "capacity-families",
        ["channel", "true capacity", "default", "default, worst run", *list(METHODS)[1:]],
        rows,
        f"Mean error in bits over {n_runs} runs of 2,000 cells an input. The default's absolute "
        f"error averages {np.abs(default).mean():.3f} bit. {COMMAND}",
    )


def sample_sizes(n_runs=10):
    rows = []
    for family, n_noise_columns in [("saturating", 0), ("pulse", 0), ("normal", 29)]:
        for n_cells in (50, 100, 200, 500, 1000, 2000):
            runs = n_runs if n_cells < 1000 else n_runs // 2
            _, table = errors(METHODS.values(), n_cells, family, n_noise_columns, runs)
            cells = [f"{row.mean():+.3f} ± {row.std(ddof=1):.3f}" for row in table]
            rows.append([describe(family, n_noise_columns), n_cells, *cells])
    write_table(
        "capacity-sample-size",
        ["channel", "cells an input", *METHODS],
        rows,
        f"Mean and SD of the error in bits, over {n_runs} runs ({n_runs // 2} from 1,000 cells). "
        f"{COMMAND}",
    )


def noise(n_runs=10):
    classifiers = {
        "default": None,
        "logistic regression": LogisticRegression(),
        "random forest": RandomForestClassifier(50),
        "single tree": DecisionTreeClassifier(),
        "nearest neighbours": KNeighborsClassifier(),
    }
    y = np.repeat(np.arange(8), 100)
    tables = [np.random.default_rng(k).normal(size=(len(y), 40)) for k in range(n_runs)]
    rows = []
    for name, classifier in classifiers.items():
        rows.append([name])
        for method, runs in [("heldout", tables), ("slemi", tables[:3])]:
            models = [ChannelCapacity(classifier, method=method).fit(X, y) for X in runs]
            rows[-1].append(f"{np.mean([model.capacity_ for model in models]):.3f}")
            rows[-1].append(f"{np.nanmean([model.pcd_ for model in models]):.3f}")
    walks = [ChannelCapacity().fit(X.cumsum(axis=1), y) for X in tables]
    means = [(model.capacity_, np.nanmean(model.pcd_)) for model in walks]
    rows.insert(1, ["default, on random walks", *(f"{x:.3f}" for x in np.mean(means, 0)), "", ""])
    write_table(
        "capacity-noise",
        ["classifier", "held out: bits", "held out: PCD", "published: bits", "published: PCD"],
        rows,
        f"Pure noise, 8 inputs x 100 cells x 40 columns, where the truth is 0 bits and a PCD of "
        f"0.5. Means of {n_runs} runs, or 3 for the published recipe, whose default is logistic "
        f"regression with no penalty. {COMMAND}",
    )


def gaps(n_runs=5):
    y, frames = np.repeat(np.arange(4), 300)[:, None], np.arange(40)
    patterns = {
        "none": lambda chance: chance < 0,
        "10% of frames, at random": lambda chance: chance < 0.1,
        "0% to 30% of frames, rising with the dose": lambda chance: chance < 0.1 * y,
        "tracks end sooner at higher doses": lambda chance: frames >= 40 - 6 * y * chance[:, :1],
    }
    signal, model = 0.7 * y * np.exp(-(((frames - 12) / 6) ** 2)), ChannelCapacity()
    interpolating, rows = ChannelCapacity(nan_policy="interpolate"), []
    for name, is_lost in patterns.items():
        runs = []
        for generator in map(np.random.default_rng, range(n_runs)):
            X = generator.normal(size=signal.shape)
            X[is_lost(generator.random(X.shape))] = np.nan
            filled = pd.DataFrame(X).interpolate(axis=1, limit_direction="both")
            fits = [(model, filled), (interpolating, X), (interpolating, X + signal)]
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                runs.append([each.fit(table, y.ravel()).capacity_ for each, table in fits])
        rows.append([name, *(f"{bits:.3f}" for bits in np.mean(runs, axis=0))])
    write_table(
        "capacity-gaps",
        ["lost frames", "noise, filled by pandas", 'noise, `"interpolate"`', "a pulse, likewise"],
        rows,
        f"Capacity in bits, for 4 doses x 300 cells x 40 frames; means of {n_runs} runs. For noise "
        f"the truth is 0. {COMMAND}",
    )


if __name__ == "__main__":
    warnings.simplefilter("error")
    noise()
    gaps()
    families()
    sample_sizes()
