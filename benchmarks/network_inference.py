"""Do ``stability``'s intervals cover, and does ``compare`` hold its false-discovery rate?

Run as ``python -m benchmarks.network_inference [intervals] [compare]``.
"""

import sys
import warnings

import numpy as np
from scipy.linalg import null_space
from scipy.special import softmax

from benchmarks.common import write_table
from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.datasets import make_logit_normal, make_maxent
from skcompo.exceptions import PoorFitWarning
from skcompo.network import compare, stability

MODELS = {"logit-normal": LogitNormalCompositional, "max-ent": CompositionalMaxEnt}
N_TABLES, N_STUDIES, FDR = 10, 100, 0.1


def positions(table):
    return tuple(table[end].str[1:].astype(int).to_numpy() for end in ("source", "target"))


def coverage(model, l1_ratio, n_samples, n_parts, copies=1):
    """Coverage of true edges and of the other pairs; how many edges exclude 0."""
    results = []
    for seed in range(N_TABLES):
        make = make_maxent if model == "max-ent" else make_logit_normal
        truth = make(100_000, n_parts, random_state=seed)
        limit = MODELS[model](1e-3 * l1_ratio, l1_ratio=l1_ratio).fit(truth.data).couplings_
        subjects = np.repeat(np.arange(n_samples), copies)
        table = stability(
            MODELS[model](l1_ratio=l1_ratio), truth.data[subjects], groups=subjects, n_resamples=50
        ).edges
        pairs = positions(table)
        covers = (table.lower <= limit[pairs]) & (limit[pairs] <= table.upper)
        is_edge, clear = truth.adjacency[pairs], table.lower * table.upper > 0
        results.append([covers[is_edge].mean(), covers[~is_edge].mean(), clear[is_edge].mean()])
    return [f"{share:.0%}" for share in np.mean(results, axis=0)]


def measure_intervals():
    rows = [
        [model, penalty, label, *coverage(model, l1_ratio, *shape)]
        for model in MODELS
        for penalty, l1_ratio in [("ridge", 0), ("lasso", 1)]
        for label, shape in [
            ("1,000 x 10", (1000, 10)),
            ("200 x 30", (200, 30)),
            ("50 x 30", (50, 30)),
            ("100 subjects, each 5 times, x 10", (100, 10, 5)),
        ]
    ]
    write_table(
        "interval_coverage",
        ["model", "penalty", "table", "edges covered", "other pairs covered", "edges clear of 0"],
        rows,
        f'95% intervals with `alpha="auto"` and 50 resamples, over {N_TABLES} random networks a '
        "row. The truth is the fit to 100,000 samples with next to no penalty.",
    )


def draw(model, network, location, n_samples, rng):
    """Compositions whose precision on the simplex is ``1 - network``, up to each part's scale."""
    precision = np.eye(len(network)) - network
    if model == "max-ent":
        mean = softmax(location / 2)
        plane = null_space(mean[None])
    else:
        plane = null_space(np.ones((1, len(network))))
    root = plane @ np.linalg.cholesky(np.linalg.inv(plane.T @ precision @ plane))
    deviations = rng.standard_normal((n_samples, root.shape[1])) @ root.T
    if model == "max-ent":
        return np.maximum(mean * (1 + 0.1 * deviations), 0)
    return softmax(location + deviations, axis=1)


def study(model, seed, sizes=(100, 100), n_parts=20, n_changed=0, shift=0.0, copies=1, depth=None):
    """The false-discovery proportion, and the share of the changed edges that were found."""
    rng = np.random.default_rng(seed)
    first = make_logit_normal(1, n_parts, strength=0.8, random_state=rng).network
    second = first.copy()
    for i, j in rng.permutation(np.argwhere(np.triu(first)))[:n_changed]:
        second[i, j] = second[j, i] = -first[i, j]
    if np.linalg.eigvalsh(second)[-1] > 0.95:  # No longer a well-defined Gaussian.
        return study(model, seed + 1000, sizes, n_parts, n_changed, shift, copies, depth)
    location = rng.normal(size=n_parts)
    moved = location + shift * rng.normal(size=n_parts)
    X = np.vstack(
        [draw(model, first, location, sizes[0], rng), draw(model, second, moved, sizes[1], rng)]
    )
    subjects = np.repeat(np.arange(len(X)), copies)
    X = X[subjects] if depth is None else rng.multinomial(depth, X[subjects])
    table = compare(
        MODELS[model](), X, subjects >= sizes[0], groups=subjects, n_permutations=49, fdr=FDR
    )
    found = (first != second)[positions(table)][table.significant]
    return np.sum(~found) / max(len(found), 1), found.sum() / max(n_changed, 1)


def measure_compare():
    rows = []
    for model, label, options in [
        ("logit-normal", "none", {}),
        ("max-ent", "none", {}),
        ("logit-normal", "none; 30 against 170 samples", {"sizes": (30, 170)}),
        ("logit-normal", "none; counts of depth 200", {"depth": 200}),
        ("logit-normal", "none; 10 subjects each, 8 times", {"sizes": (10, 10), "copies": 8}),
        ("logit-normal", "abundances only", {"shift": 1.0}),
        ("max-ent", "abundances only", {"shift": 1.0}),
        ("logit-normal", "3 edges", {"n_changed": 3}),
        ("max-ent", "3 edges", {"n_changed": 3}),
        ("logit-normal", "3 edges, and abundances", {"n_changed": 3, "shift": 1.0}),
        ("logit-normal", "3 edges; 1,000 samples each", {"n_changed": 3, "sizes": (1000, 1000)}),
    ]:
        false, found = np.transpose([study(model, seed, **options) for seed in range(N_STUDIES)])
        rate = f"{false.mean():.2f} ± {false.std() / np.sqrt(N_STUDIES):.2f}"
        rows.append([model, label, rate, f"{found.mean():.0%}" if "n_changed" in options else ""])
        print(*rows[-1], flush=True)
    write_table(
        "compare_errors",
        ["model", "what differs", "false-discovery rate", "changed edges found"],
        rows,
        f"`fdr={FDR}` with 49 permutations, over {N_STUDIES} studies a row (± one standard error): "
        "20 parts, 20 edges and 100 samples a condition unless stated. A changed edge flips sign.",
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", PoorFitWarning)
    for name in sys.argv[1:] or ["intervals", "compare"]:
        {"intervals": measure_intervals, "compare": measure_compare}[name]()
