"""How well are the effects of covariates found, beside regression on log-ratios and ANCOM-BC?

Run as ``python -m benchmarks.covariate_effects``. It needs scikit-bio.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import studies
from benchmarks.common import write_table
from skcompo import CompositionalMaxEnt, LogitNormalCompositional, covariate_effects

N_STUDIES = 30
DESIGNS = {
    "200 samples, 60 parts": {},
    "40 samples": {"n_rows": 40},
    "rare parts": {"unevenness": 2.0, "depth": 1000},
    "depth differs by site": {"depth": (500, 20_000)},
    "5 visits a subject": {"visits": 5},
}


def ours(density, study):
    return covariate_effects(density(**study.settings), study.table, groups=study.groups)


def split(study):
    """The counts plus one, and the design."""
    counts = study.table.drop(columns=["pH", "site"]) + 1
    return counts, pd.DataFrame({"pH": study.table.pH, "site": 1.0 * (study.table.site != "hill")})


def as_effects(estimates, errors, degrees_of_freedom):
    margins = stats.t.ppf(0.975, degrees_of_freedom) * errors
    p_values = 2 * stats.t.sf(np.abs(estimates / errors), degrees_of_freedom)
    columns = {
        "log_fold_change": estimates,
        "lower": estimates - margins,
        "upper": estimates + margins,
        "q_value": stats.false_discovery_control(p_values, axis=1),
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def log_ratio_regression(study):
    """Least squares on centred log-ratios, less each term's median effect."""
    counts, terms = split(study)
    logs, design = np.log(counts.to_numpy()), np.column_stack([np.ones(len(terms)), terms])
    coef, squares, *_ = np.linalg.lstsq(design, logs - logs.mean(axis=1, keepdims=True))
    n_free = len(design) - 3
    errors = np.sqrt(np.outer(np.diag(np.linalg.inv(design.T @ design)), squares / n_free))
    return as_effects(coef[1:] - np.median(coef[1:], axis=1, keepdims=True), errors[1:], n_free)


def ancom_bc(study):
    from skbio.stats.composition import ancombc

    result = ancombc(*split(study), "pH + site").result
    estimates, errors = (
        result[column].unstack().loc[split(study)[0].columns, ["pH", "site"]].to_numpy().T
        for column in ("Log(FC)", "SE")
    )
    return as_effects(estimates, errors, np.inf)


def judge(study, effects):
    truth, found = study.effects.ravel(), effects.q_value.to_numpy() < 0.05
    return {
        "error": np.sqrt(np.mean((effects.log_fold_change - truth) ** 2)),
        "coverage": np.mean((effects.lower <= truth) & (truth <= effects.upper)),
        "false": found[truth == 0].sum() / max(found.sum(), 1),
        "power": found[truth != 0].mean(),
    }


def main():
    methods = {
        "max-ent": partial(ours, CompositionalMaxEnt),
        "logit-normal": partial(ours, LogitNormalCompositional),
        "regression on log-ratios": log_ratio_regression,
        "ANCOM-BC": ancom_bc,
    }
    rows = []
    for design, options in DESIGNS.items():
        simulations = [studies.confounded(seed, **options) for seed in range(N_STUDIES)]
        for name, method in methods.items():
            mean = pd.DataFrame([judge(each, method(each)) for each in simulations]).mean()
            scores = f"{mean.error:.2f} {mean.coverage:.0%} {mean.false:.3f} {mean.power:.0%}"
            rows.append([design if name == "max-ent" else "", name, *scores.split()])
    write_table(
        "covariate_effects",
        ["study", "method", "error", "coverage", "false-discovery rate", "power"],
        rows,
        f"Means of {N_STUDIES} studies, in which pH and site each move 40% of the parts. The error "
        "is the root mean square of the log fold changes' errors. Intervals are 95%, and a "
        "discovery is q < 0.05. The rivals get the counts plus one, and know nothing of subjects. "
        "ANCOM-BC is scikit-bio's `ancombc`.",
    )


if __name__ == "__main__":
    main()
