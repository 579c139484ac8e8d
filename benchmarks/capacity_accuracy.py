"""How far estimates of capacity fall from the truth, and what they report for no signal."""

import warnings

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common import write_table
from benchmarks.nearest_neighbours import knn_capacity
from skcompo import ChannelCapacity
from skcompo.datasets import make_dose_response
from skcompo.information import ResponseClassifier

COMMAND = "Made by `python -m benchmarks.capacity_accuracy`."
SPECTRUM = make_pipeline(
    FunctionTransformer(lambda X: np.abs(np.fft.rfft(X))), ResponseClassifier(basis="linear")
)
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
    spectrum = [lambda X, y: ChannelCapacity(SPECTRUM).fit(X, y).capacity_]
    truth, table = errors(spectrum, 2000, "oscillation", 0, n_runs)
    numbers = [f"{truth:.3f}", f"{table.mean():+.3f}", f"{np.abs(table).max():.3f}", "", ""]
    rows.append(["oscillation, through its spectrum", *numbers])
    write_table(
        "capacity-families",
        ["channel", "true capacity", "default", "default, worst run", *list(METHODS)[1:]],
        rows,
        f"Mean error in bits over {n_runs} runs of 2,000 cells an input. The default's absolute "
        f"error averages {np.abs(default).mean():.3f} bit over the first nine rows. {COMMAND}",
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
    write_table(
        "capacity-noise",
        ["classifier", "held out: bits", "held out: PCD", "published: bits", "published: PCD"],
        rows,
        f"Pure noise, 8 inputs x 100 cells x 40 columns, where the truth is 0 bits and a PCD of "
        f"0.5. Means of {n_runs} runs, or 3 for the published recipe, whose default is logistic "
        f"regression with no penalty. {COMMAND}",
    )


if __name__ == "__main__":
    warnings.simplefilter("error")
    noise()
    families()
    sample_sizes()
