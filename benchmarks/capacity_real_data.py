"""Capacity in two published studies: NF-κB after TNF-α, and ERK after a growth factor."""

import numpy as np
from sklearn.base import clone

from benchmarks.common import read_table, write_table
from skcompo import ChannelCapacity
from skcompo.information import compare_responses, permutation_test

COMMAND = "Made by `python -m benchmarks.capacity_real_data`."


def bits(model):
    return f"{model.capacity_:.2f} ± {model.capacity_se_:.2f}"


def nfkb():
    table = read_table("nfkb_23_times").dropna()
    X, y = table.filter(regex=r"^t\d"), table["dose"]
    responses = {f"minute {t}": X[[f"t{t}"]] for t in (0, 9, 21, 45, 90)}
    responses |= {f"series to minute {t}": X.loc[:, : f"t{t}"] for t in (21, 60, 120)}
    analyses = {
        "published recipe": ("slemi", None),
        "default": ("heldout", None),
        "default, `groups=replicate`": ("heldout", table["replicate"]),
    }
    rows = [
        [name]
        + [
            bits(ChannelCapacity(method=how).fit(part, y, groups))
            for how, groups in analyses.values()
        ]
        for name, part in responses.items()
    ]
    gains = [
        compare_responses(
            ChannelCapacity(method=how), X, y, slice(None), "t21", groups=groups, n_resamples=20
        )
        for how, groups in analyses.values()
    ]
    differences = [gain.capacity_difference for gain in gains]
    rows.append(
        ["whole series minus minute 21"]
        + [f"{d.value:.2f} ({d.low:.2f} to {d.high:.2f})" for d in differences]
    )
    for name, doses in [("up to 0.5", gains[0].inputs < 1), ("from 1", gains[0].inputs >= 1)]:
        means = [np.nanmean(gain.pcd_difference.value[np.ix_(doses, doses)]) for gain in gains]
        rows.append([f"its gain in PCD, among doses {name} ng/ml", *(f"{x:+.3f}" for x in means)])
    write_table(
        "capacity-nfkb",
        ["response", *analyses],
        rows,
        f"Capacity in bits ± its standard error, from {len(y):,} cells at 11 doses in 6 "
        f"replicates. Brackets are 95% intervals from 20 subsamples. {COMMAND}",
    )


def nfkb_gaps(n_runs=5):
    rows, model = [], ChannelCapacity(nan_policy="interpolate")
    for name, spacing in [("nfkb_23_times", "23 times"), ("nfkb", "minutes 0, 3, 21, 90 and 120")]:
        table = read_table(name).dropna()
        X, y = table.filter(regex=r"^(t|response_)\d"), table.iloc[:, 0]
        masks = (np.random.default_rng(seed).random(X.shape) < 0.05 for seed in range(n_runs))
        filled = np.mean([model.fit(X.mask(mask), y).capacity_ for mask in masks])
        rows.append([spacing, f"{model.fit(X, y).capacity_:.3f}", f"{filled:.3f}"])
    write_table(
        "capacity-nfkb-gaps",
        ["NF-κB, measured at", "complete", "5% of values lost and interpolated"],
        rows,
        f"Capacity in bits; means of {n_runs} random losses. {COMMAND}",
    )


def erk():
    table, model = read_table("erk"), ChannelCapacity(nan_policy="interpolate")
    X, y, fields = table.filter(regex=r"^t\d"), table["dose"], table["fov"]
    rows = []
    for name, part in {"before the stimulus": X.loc[:, :"t42"], "all": X}.items():
        rows.append([name, bits(clone(model).set_params(method="slemi").fit(part, y))])
        for groups in (None, fields):
            test = permutation_test(model, part, y, groups=groups, n_permutations=99)
            rows[-1].append(f"{bits(model.fit(part, y, groups))}, p = {test.p_value:.2f}")
    write_table(
        "capacity-erk",
        ["frames", "published recipe", "default", "default, `groups=fov`"],
        rows,
        f"Capacity in bits ± its standard error, from {len(y)} cells at 4 doses in 16 fields of "
        f"view, with gaps interpolated; p is from 99 permutations. {COMMAND}",
    )


if __name__ == "__main__":
    nfkb()
    nfkb_gaps()
    erk()
