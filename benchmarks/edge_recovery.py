"""How well is a known network recovered, beside the tools that users know?

Run as ``python -m benchmarks.edge_recovery [studies] [generators]``. Each takes several minutes.
"""

import sys
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

from benchmarks import rivals, studies
from benchmarks.common import write_table
from benchmarks.studies import Simulation, average_precision, pairs_of
from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.datasets import make_logit_normal, make_maxent

N_DRAWS = 5
DENSITIES = CompositionalMaxEnt, LogitNormalCompositional
GRAPHS = "band", "cluster", "scale_free", "random"
TRUTHS = {
    "`make_maxent`, near the boundary": (make_maxent, 1.0),
    "`make_maxent`, interior": (make_maxent, 0.3),
    "`make_logit_normal`, long tails": (make_logit_normal, 1.5),
    "`make_logit_normal`, short tails": (make_logit_normal, 0.5),
}


def near_the_boundary(seed):
    truth = make_maxent(200, 40, spread=1.0, depth=2000, random_state=seed)
    return Simulation(truth.data, truth.network)


STUDIES = {
    "deep counts": partial(studies.linked_counts, "deep"),
    "shallow counts": partial(studies.linked_counts, "shallow"),
    "sparse counts": partial(studies.linked_counts, "sparse"),
    "counts of gamma amounts": partial(studies.linked_counts, "gamma"),
    "counts with true absences": partial(studies.linked_counts, "absent"),
    "`make_maxent` counts": near_the_boundary,
    "two libraries": studies.two_libraries,
    "pH and site as covariates": studies.confounded,
    "measurements, uneven spreads": studies.uneven_spreads,
}


def best_of(path, truth):
    return max(average_precision(estimate, truth) for estimate in path)


def measure_study(study):
    """The default's share of true edges and count of false ones; then each method's precision."""
    default = CompositionalMaxEnt(l1_ratio=1, **study.settings).fit(study.table)
    listed, is_edge = pairs_of(default.partial_correlations_) != 0, pairs_of(study.network) != 0
    paths = [
        [
            density(alpha, l1_ratio=1, **study.settings).fit(study.table).partial_correlations_
            for alpha in rivals.ALPHAS[::2]
        ]
        for density in DENSITIES
    ]
    frame, covariates = pd.DataFrame(study.table), study.settings.get("covariates", [])
    table, design = frame.drop(columns=covariates).to_numpy(), None
    if covariates:
        design = pd.get_dummies(frame[covariates], drop_first=True).to_numpy(float)
    paths += [
        rivals.neighbourhood_lasso(table),
        rivals.clr_graphical_lasso(table),
        rivals.latent_correlations(table),
    ]
    scores = [best_of(path, study.network) for path in paths] + [np.nan]
    if table.dtype.kind == "i":
        path = rivals.pln_network(table, design, study.settings.get("blocks"))
        scores[-1] = best_of(path, study.network)
    return listed[is_edge].mean(), listed[~is_edge].sum(), *scores


def compare_on_studies():
    rows = []
    for name, simulate in STUDIES.items():
        results = [measure_study(simulate(seed)) for seed in range(N_DRAWS)]
        found, n_false, *scores = np.mean(results, axis=0)
        precisions = ("" if np.isnan(score) else f"{score:.2f}" for score in scores)
        lead = scores[0] - np.nanmax(scores[2:])
        rows.append([name, *precisions, f"{lead:+.2f}", f"{found:.0%}, {n_false:.1f}"])
        print(*rows[-1], flush=True)
    methods = "neighbourhood lasso", "graphical lasso", "latentcor", "pyPLNmodels"
    write_table(
        "edge_recovery",
        ["table", "max-ent", "logit-normal", *methods, "lead", "default: found, false"],
        rows,
        f"Average precision, with every method at the best penalty of its path: means of {N_DRAWS} "
        "draws, of 200 samples, 60 parts and 60 edges (`make_maxent`: 40 and 40; measurements: "
        "300 samples, 30 and 30). The two lassos are SpiecEasi's methods, on centred log-ratios. "
        "latentcor is followed by a graphical lasso, as in SPRING. pyPLNmodels is told the "
        "covariates and each library's depth. The lead is the max-ent's over the best rival. The "
        "last column is for `CompositionalMaxEnt(l1_ratio=1)`: the share of true edges that it "
        "lists, and the number of false ones.",
    )


def measure_generator(truth):
    """With the density and the penalty that have the best held-out score."""
    grid = {"density": [density(l1_ratio=1) for density in DENSITIES]}
    search = GridSearchCV(
        Pipeline([("density", grid["density"][0])]),
        grid | {"density__alpha": rivals.ALPHAS},
        cv=KFold(5, shuffle=True, random_state=0),
        error_score="raise",
    )
    ours = search.fit(truth.data).best_estimator_[-1].partial_correlations_
    paths = [ours], rivals.neighbourhood_lasso(truth.data), rivals.clr_graphical_lasso(truth.data)
    return [best_of(path, truth.network) for path in paths]


def compare_on_generators():
    rows = []
    for (name, (make, spread)), depth in product(TRUTHS.items(), [None, 2000]):
        truths = (
            make(200, 40, graph=graph, spread=spread, depth=depth, random_state=seed)
            for graph, seed in product(GRAPHS, range(N_DRAWS))
        )
        scores = np.mean([measure_generator(truth) for truth in truths], axis=0)
        precisions, lead = (f"{score:.2f}" for score in scores), scores[0] - scores[1:].max()
        rows.append([name, "counts" if depth else "proportions", *precisions, f"{lead:+.2f}"])
        print(*rows[-1], flush=True)
    write_table(
        "edge_recovery_generators",
        ["truth", "data", "skcompo", "neighbourhood lasso", "graphical lasso", "lead"],
        rows,
        f"Average precision over four kinds of graph, with {N_DRAWS} draws each of 200 samples, 40 "
        "parts and 40 edges; counts have depth 2,000. skcompo chooses its density and penalty by "
        "cross-validation. The rivals are told their best penalty.",
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["studies", "generators"]:
        {"studies": compare_on_studies, "generators": compare_on_generators}[name]()
