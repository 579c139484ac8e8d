"""How well is a known network recovered, against the lasso methods on centred log-ratios?

Run as ``python -m benchmarks.edge_recovery``. It takes several minutes.
"""

import warnings
from itertools import product

import numpy as np
from sklearn.covariance import GraphicalLassoCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import scale

from benchmarks.common import write_table
from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.datasets import make_logit_normal, make_maxent
from skcompo.exceptions import PoorFitWarning
from skcompo.preprocessing import CLR, ZeroReplacer

N_SAMPLES, N_PARTS, DEPTH, N_DRAWS = 200, 40, 2000, 5
ALPHAS = np.geomspace(0.4, 0.025, 9)
FOLDS = KFold(5, shuffle=True, random_state=0)
GRAPHS = ["band", "cluster", "scale_free", "random"]
TRUTHS = {
    "max-ent, near the boundary": (make_maxent, 1.0),
    "max-ent, interior": (make_maxent, 0.3),
    "logit-normal, long tails": (make_logit_normal, 1.5),
    "logit-normal, short tails": (make_logit_normal, 0.5),
}


def ours(shares):
    """The model and the penalty with the best held-out score."""
    models = [CompositionalMaxEnt(l1_ratio=1), LogitNormalCompositional(l1_ratio=1)]
    grid = {"density": models, "density__alpha": ALPHAS}
    search = GridSearchCV(Pipeline([("density", models[0])]), grid, cv=FOLDS, error_score="raise")
    return search.fit(shares).best_estimator_[-1]


def neighbourhood_paths(Z):
    """Each column's lasso on the others: ``[k, :, j]`` predicts column j at ``ALPHAS[k]``."""
    paths = np.zeros((len(ALPHAS), N_PARTS, N_PARTS))
    for j in range(N_PARTS):
        others = np.arange(N_PARTS) != j
        paths[:, others, j] = lasso_path(Z[:, others], Z[:, j], alphas=ALPHAS)[1].T
    return paths


def neighbourhood_lasso(Z):
    """SpiecEasi's default method, with the penalty that has the least held-out squared error."""
    errors = sum(
        np.sum((Z[test] - Z[test] @ neighbourhood_paths(Z[train])) ** 2, axis=(1, 2))
        for train, test in FOLDS.split(Z)
    )
    paths = np.abs(neighbourhood_paths(Z))
    networks = np.maximum(paths, paths.transpose(0, 2, 1))
    return networks[errors.argmin()], networks


def graphical_lasso(Z):
    return GraphicalLassoCV(alphas=ALPHAS, cv=FOLDS).fit(Z).precision_


def measure(make, spread, graph, depth, seed):
    truth = make(N_SAMPLES, N_PARTS, graph=graph, spread=spread, depth=depth, random_state=seed)
    pairs = np.triu_indices(N_PARTS, k=1)

    def precision(network):
        return average_precision_score(truth.adjacency[pairs], np.abs(network[pairs]))

    shares = ZeroReplacer().fit_transform(truth.data)
    Z, density = scale(CLR().fit_transform(shares)), ours(shares)
    with warnings.catch_warnings():
        # Centred log-ratios are singular, which scikit-learn's solvers remark on.
        warnings.simplefilter("ignore", (ConvergenceWarning, RuntimeWarning))
        tuned, path = neighbourhood_lasso(Z)
        rivals = precision(tuned), precision(graphical_lasso(Z)), max(map(precision, path))
    return isinstance(density, CompositionalMaxEnt), precision(density.couplings_), *rivals


def main():
    warnings.simplefilter("ignore", PoorFitWarning)
    rows = []
    for (name, (make, spread)), depth, graph in product(TRUTHS.items(), [None, DEPTH], GRAPHS):
        draws = np.array([measure(make, spread, graph, depth, seed) for seed in range(N_DRAWS)])
        scores = draws[:, 1:].mean(axis=0)
        lead = scores[0] - scores[1:].max()
        chosen = f"{draws[:, 0].sum():.0f} of {N_DRAWS}"
        setting = name, "counts" if depth else "proportions", graph.replace("_", "-")
        rows.append([*setting, chosen, *(f"{score:.2f}" for score in scores), f"{lead:+.2f}"])
        print(*rows[-1], flush=True)
    write_table(
        "edge_recovery",
        [
            "truth",
            "data",
            "graph",
            "max-ent chosen",
            "skcompo",
            "neighbourhood lasso",
            "graphical lasso",
            "neighbourhood lasso, told its best penalty",
            "lead",
        ],
        rows,
        f"Average precision, mean of {N_DRAWS} draws of {N_SAMPLES} samples, {N_PARTS} parts and "
        f"{N_PARTS} edges; counts have depth {DEPTH:,}. The lead is over the best rival.",
    )


if __name__ == "__main__":
    main()
