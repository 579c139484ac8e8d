"""How far is ``alpha="auto"`` from the best of a grid, by cross-validated score?

Run as ``python -m benchmarks.auto_alpha``.
"""

import warnings

import numpy as np
from sklearn.model_selection import KFold, cross_val_score

from benchmarks.common import read_table, write_table
from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.datasets import make_logit_normal, make_maxent
from skcompo.exceptions import PoorFitWarning

GRIDS = {0: np.logspace(-6, 3, 28), 1: np.logspace(-3.5, 0.5, 13)}
FOLDS = KFold(5, shuffle=True, random_state=0)


def tables():
    for name in ("glass", "gemas", "haber", "amgut", "metabric"):
        yield name, read_table(name).to_numpy()
    yield "gemas, every 50th row", read_table("gemas").to_numpy()[::50]
    yield "glass, every 5th row", read_table("glass").to_numpy()[::5]
    yield "Dirichlet(1.5)", np.random.default_rng(0).dirichlet(np.full(50, 1.5), 500)
    yield "`make_maxent`", make_maxent(200, 40, spread=0.6, random_state=0).data
    yield "`make_logit_normal`", make_logit_normal(60, 40, depth=2000, random_state=0).data


def held_out(density, alpha, l1_ratio, X):
    """Nats a part."""
    scores = cross_val_score(density(alpha, l1_ratio=l1_ratio), X, cv=FOLDS, error_score="raise")
    return scores.mean() / X.shape[1]


def shortfall(density, l1_ratio, X):
    auto, grid = held_out(density, "auto", l1_ratio, X), GRIDS[l1_ratio]
    scores = []
    for alpha in grid[::-1]:
        scores.append(held_out(density, alpha, l1_ratio, X))
        if scores[-1] < max(scores) - 0.5:  # Far past the peak, where the fits are slowest.
            break
    assert np.isfinite([auto, *scores]).all()
    best = int(np.argmax(scores))
    # A lasso's score is flat once the network is empty, so a peak must stand out from both ends.
    is_inner = scores[best] > max(scores[0], scores[-1]) + 1e-4
    return f"{max(scores[best] - auto, 0):.3f}{'' if is_inner else ' †'}"


def main():
    warnings.simplefilter("ignore", PoorFitWarning)
    rows = []
    for name, X in tables():
        gaps = [
            shortfall(density, l1_ratio, X)
            for density in (CompositionalMaxEnt, LogitNormalCompositional)
            for l1_ratio in (0, 1)
        ]
        rows.append([name, f"{X.shape[0]} x {X.shape[1]}", *gaps])
        print(*rows[-1], flush=True)
    write_table(
        "auto_alpha",
        [
            "table",
            "size",
            "max-ent, ridge",
            "max-ent, lasso",
            "logit-normal, ridge",
            "logit-normal, lasso",
        ],
        rows,
        'Nats a part by which `alpha="auto"` trails the best `alpha`, in five-fold '
        "cross-validation over three values a decade (ridge 1e3 to 1e-6, lasso 3 to 3e-4), "
        "stopping 0.5 below the peak. Every score was finite. "
        "† The best score is at an end of the grid; elsewhere it is a peak inside.",
    )


if __name__ == "__main__":
    main()
