"""Do the intervals cover, and do the false-discovery rates hold, for edges and for changes?

Run as ``python -m benchmarks.network_inference [intervals] [compare]``.
"""

import sys
import warnings

import numpy as np

from benchmarks import studies
from benchmarks.common import write_table
from benchmarks.studies import Simulation
from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.datasets import make_logit_normal, make_maxent
from skcompo.network import compare, stability

MODELS = {"logit-normal": LogitNormalCompositional, "max-ent": CompositionalMaxEnt}
N_STUDIES, FDR = 200, 0.1
VISITS, RAGGED = {"sizes": (60, 60), "correlation": 0.3}, (range(1, 9), range(1, 9))
UNEVEN = {
    "1 against 5 visits": {**VISITS, "visits": (1, 5)},
    "1 against 10 visits, paired": {**VISITS, "visits": (1, 10), "paired": True},
    "1 to 8 visits": {**VISITS, "visits": RAGGED},
    "1 to 8 visits, paired, correlation 0.9": {
        **VISITS,
        "visits": RAGGED,
        "paired": True,
        "correlation": 0.9,
    },
    "20 subjects once against 60 five times, correlation 0": {
        "sizes": (20, 60),
        "visits": (1, 5),
        "correlation": 0.0,
    },
}


def positions(table):
    return tuple(table[end].str[1:].astype(int).to_numpy() for end in ("source", "target"))


def generated(make, *shape, **options):
    def simulate(seed):
        truth = make(*shape, random_state=seed, **options)
        return Simulation(truth.data, truth.network)

    return simulate


TABLES = {
    "deep counts, 200 x 60": lambda seed: studies.linked_counts("deep", seed),
    "shallow counts, 200 x 60": lambda seed: studies.linked_counts("shallow", seed),
    "covariates, 200 x 60": studies.confounded,
    "two libraries, 200 x 60": studies.two_libraries,
    "40 subjects, 5 visits each, x 30": lambda seed: studies.confounded(
        seed, 200, 30, 15, visits=5
    ),
    "measured, 1,000 x 10, 6 edges": generated(make_logit_normal, 1000, 10, n_edges=6),
    "measured, 50 x 30": generated(make_logit_normal, 50, 30),
    "measured, 300 x 6, 2 edges": generated(make_logit_normal, 300, 6, n_edges=2, strength=0.5),
    "`make_maxent`, 300 x 20, 10 edges": generated(make_maxent, 300, 20, n_edges=10),
    "no links: deep counts": lambda seed: studies.linked_counts("deep", seed, n_edges=0),
    "no links: shallow counts": lambda seed: studies.linked_counts("shallow", seed, n_edges=0),
    "no links: covariates": lambda seed: studies.confounded(seed, n_edges=0),
    "no links: two libraries": lambda seed: studies.two_libraries(seed, n_edges=0),
    "no links: rare taxa": lambda seed: Simulation(
        studies.unlinked("rare", seed), np.zeros((40, 40))
    ),
}


def edge_estimates(model, table, groups=None):
    """Intervals and q-values do not depend on the resamples, so there are as few as possible."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "StARS chose")
        return stability(model, table, groups=groups, n_resamples=2, alphas=[3]).edges


def judge_edges(density, simulation):
    """The coverage of absent and of true edges; the false-discovery proportion; and the power."""
    model = density(l1_ratio=1, **simulation.settings)
    table = edge_estimates(model, simulation.table, simulation.groups)
    truth, found = simulation.network[positions(table)], table.q_value.to_numpy() < 0.05
    covers, is_edge = (table.lower <= truth) & (truth <= table.upper), truth != 0
    n_edges = max(is_edge.sum(), 1)
    return (
        covers[~is_edge].mean(),
        covers[is_edge].sum() / n_edges,
        found[~is_edge].sum() / max(found.sum(), 1),
        found[is_edge].sum() / n_edges,
    )


def measure_intervals():
    rows = []
    for label, simulate in TABLES.items():
        has_links = not label.startswith("no links")
        seeds = range(N_STUDIES // 4 if has_links else N_STUDIES)
        for model, density in MODELS.items():
            absent, true, false, found = np.mean(
                [judge_edges(density, simulate(seed)) for seed in seeds], axis=0
            )
            true, found = (f"{share:.0%}" if has_links else "" for share in (true, found))
            rows.append([label, model, f"{absent:.0%}", true, f"{false:.3f}", found])
            print(*rows[-1], flush=True)
    write_table(
        "interval_coverage",
        [
            "table",
            "model",
            "absent edges covered",
            "edges covered",
            "false-discovery rate",
            "power",
        ],
        rows,
        f"95% intervals and q < 0.05, over {N_STUDIES // 4} studies a row, or {N_STUDIES} without "
        "links. There the false-discovery rate is the share of studies with any discovery. A "
        "table has as many edges as parts unless stated.",
    )


def study(
    model,
    seed,
    sizes=(100, 100),
    n_parts=20,
    n_changed=0,
    shift=0.0,
    depth=None,
    visits=(1, 1),
    correlation=1.0,
    paired=False,
    batches=False,
):
    """The false-discovery proportion of ``compare``, and the share of changed edges that it finds.

    For each of two conditions, ``sizes`` has the number of subjects, ``depth`` their depth if they
    are counted, and ``visits`` their number of rows or a range to draw it from. A subject's rows
    have this ``correlation``. ``shift`` is the SD of the changes in log abundance.
    """
    while True:
        rng = np.random.default_rng(seed)
        first = studies.random_network(rng, n_parts, n_parts, strength=0.8)
        second = first.copy()
        for i, j in rng.permutation(np.argwhere(np.triu(first)))[:n_changed]:
            second[i, j] = second[j, i] = -first[i, j]
        if np.linalg.eigvalsh(second)[-1] <= 0.95:  # Still a well-defined Gaussian.
            break
        seed += 1000
    n_rows = [rng.choice(np.ravel(each), size) for each, size in zip(visits, sizes, strict=True)]
    units = np.repeat(np.arange(sum(sizes)), np.concatenate(n_rows))
    y, subjects = units >= sizes[0], units % sizes[0] if paired else units
    noise = np.sqrt(correlation) * rng.standard_normal((sum(sizes), n_parts))[subjects]
    noise += np.sqrt(1 - correlation) * rng.standard_normal(noise.shape)
    logs = rng.normal(size=n_parts) + np.outer(y, rng.normal(0, shift, n_parts))
    for rows, network in (~y, first), (y, second):
        logs[rows] += noise[rows] @ np.linalg.cholesky(np.linalg.inv(np.eye(n_parts) - network)).T
    # A second batch, with another network, has a quarter of one condition and most of the other.
    X, batch = np.exp(logs), batches & ((subjects % 4 == 0) != y)
    X[batch] = X[batch, ::-1]
    X = X if depth is None else studies.count(rng, X, np.where(y, depth[1], depth[0]))
    table = compare(
        MODELS[model](), X, y, groups=subjects, strata=batch, n_permutations=49, fdr=FDR
    )
    found = (first != second)[positions(table)][table.significant]
    return np.sum(~found) / max(len(found), 1), found.sum() / max(n_changed, 1)


DIFFERENCES = {
    "none": {},
    "none; 30 against 170 samples": {"sizes": (30, 170)},
    "none; counts of depth 200": {"depth": (200, 200)},
    "none; 10 subjects each, 8 times": {"sizes": (10, 10), "visits": (8, 8), "correlation": 0.9},
    **{f"none; {label}": options for label, options in UNEVEN.items()},
    "none; 1 against 5 visits, in two unlike batches": {
        **VISITS,
        "visits": (1, 5),
        "batches": True,
    },
    "abundances only": {"shift": 1.0},
    "abundances only; counts of depth 1,000": {"shift": 1.5, "depth": (1000, 1000)},
    "abundances only; 1 against 5 visits": {**UNEVEN["1 against 5 visits"], "shift": 1.0},
    "depth only, 200 against 10,000": {"depth": (200, 10_000)},
    "3 edges": {"n_changed": 3},
    "3 edges, and abundances": {"n_changed": 3, "shift": 1.0},
    "3 edges, and depth": {"n_changed": 3, "depth": (200, 10_000)},
    "3 edges; 1,000 samples each": {"n_changed": 3, "sizes": (1000, 1000)},
    **{f"3 edges; {label}": {"n_changed": 3, **UNEVEN[label]} for label in list(UNEVEN)[:3]},
}


def measure_compare():
    rows = []
    for label, options in DIFFERENCES.items():
        rows.append([label])
        for model in MODELS:
            results = [study(model, seed, **options) for seed in range(N_STUDIES)]
            false, found = np.mean(results, axis=0)
            rows[-1] += [f"{false:.2f}", f"{found:.0%}" if "n_changed" in options else ""]
        print(*rows[-1], flush=True)
    write_table(
        "compare_errors",
        ["what differs", "logit-normal: false", "found", "max-ent: false", "found"],
        rows,
        f"The false-discovery rate at `fdr={FDR}`, and the share of changed edges found, with 49 "
        f"permutations. Over {N_STUDIES} studies a row, the rate's standard error is up to 0.02. "
        "20 parts, 20 edges and 100 samples a condition unless stated. A changed edge flips sign. "
        "With visits, there are 60 subjects a condition, whose rows have a correlation of 0.3.",
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["intervals", "compare"]:
        {"intervals": measure_intervals, "compare": measure_compare}[name]()
