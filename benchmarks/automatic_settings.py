"""How do the defaults predict: against the baseline, and against the best power and penalty?

Run as ``python -m benchmarks.automatic_settings``.
"""

import warnings

import numpy as np
from sklearn.model_selection import KFold, cross_val_score

from benchmarks import studies
from benchmarks.common import read_table, write_table
from skcompo import CompositionalMaxEnt, LogitNormalCompositional
from skcompo.datasets import make_maxent
from skcompo.exceptions import PoorFitWarning

FOLDS = KFold(5, shuffle=True, random_state=0)
POWERS, RIDGES = 2.0 ** -np.arange(7), np.logspace(-3, 1, 9)


def tables():
    for name in "amgut", "oaks", "mite", "haber", "gemas", "glass", "la_paloma", "metabric":
        yield name, read_table(name).to_numpy()
    for kind in studies.COUNT_KINDS:
        yield f"simulated counts: {kind}", studies.linked_counts(kind, 0).table
    yield "`make_maxent` counts", make_maxent(200, 40, spread=1.0, depth=2000, random_state=0).data


def held_out(model, X):
    """Nats a part."""
    return cross_val_score(model, X, cv=FOLDS, error_score="raise").mean() / X.shape[1]


def main():
    rows = []
    for name, X in tables():
        default = CompositionalMaxEnt().fit(X)
        score, power = held_out(default, X), default.power_
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PoorFitWarning)  # A poor power says so.
            by_power = [held_out(CompositionalMaxEnt(power=each), X) for each in POWERS]
            by_ridge = [held_out(CompositionalMaxEnt(each, power=power), X) for each in RIDGES]
        gaps = (
            f"{score - other:+.3f}"
            for other in (held_out(LogitNormalCompositional(), X), by_power[0])
        )
        regrets = (f"{max(*others, score) - score:.3f}" for others in (by_power, by_ridge))
        fraction = "1" if power == 1 else f"1/{1 / power:.0f}"
        rows.append([name, "{:,} x {}".format(*X.shape), fraction, *gaps, *regrets])
        print(*rows[-1], flush=True)
    write_table(
        "automatic_settings",
        [
            "table",
            "size",
            "`power_`",
            "lead over the logit-normal",
            "lead over `power=1`",
            "behind the best power",
            "behind the best ridge",
        ],
        rows,
        "The held-out score of `CompositionalMaxEnt()` in nats a part, by five-fold "
        "cross-validation. The best power is among 1, 1/2, ... 1/64, and the best ridge among nine "
        "from 0.001 to 10.",
    )


if __name__ == "__main__":
    main()
