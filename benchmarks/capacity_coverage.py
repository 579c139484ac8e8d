"""How often 95% intervals hold the truth, and how often a test rejects a true null."""

import warnings
from functools import cache, partial

import numpy as np
from scipy.special import ndtr, rel_entr, softmax
from sklearn.utils import Bunch

from benchmarks.common import write_table
from skcompo import ChannelCapacity
from skcompo.datasets import make_dose_response
from skcompo.information import confidence_interval, permutation_test

COMMAND = "Made by `python -m benchmarks.capacity_coverage`."
FAMILIES = ["saturating", "normal", "gamma", "exponential", "lognormal", "variance"]
N_RUNS, N_OTHER_RUNS = 400, 100
N_RESAMPLES = 20
N_PERMUTATIONS = 19
BINARY_CAPACITY = 0.4859  # Of two unit normals two apart, by quadrature.
CEILING_CAPACITY = 0.9879  # And 5.5 apart.


def plateau(n_cells, seed, n_inputs=12, step=2.0, capacity=BINARY_CAPACITY):
    """A switch: half the doses give N(0, 1) and half N(step, 1), and so tie for the optimum."""
    doses = np.arange(n_inputs)
    means, target = step * (doses >= n_inputs // 2), np.repeat(doses, n_cells)
    return Bunch(
        data=np.random.default_rng(seed).normal(means[target])[:, None],
        target=target,
        doses=doses,
        capacity=capacity,
        mutual_information=capacity,
        pcd=ndtr(np.abs(means - means[:, None]) / 2),
    )


def wells(seed, n_wells, n_cells, step, well_sd, *, replicates=False, n_times=1):
    """Four doses in wells with offsets. In a track, a well's offset wanders as a random walk."""
    generator, doses = np.random.default_rng(seed), np.arange(4)
    well = np.arange(n_wells * n_cells) // n_cells
    offsets = generator.normal(0, well_sd / np.sqrt(n_times), (n_wells, n_times)).cumsum(axis=1)
    distance = step / np.hypot(1, well_sd)
    capacity, information = evenly_spaced_normals(len(doses), distance)
    return Bunch(
        data=generator.normal(step * (well % 4)[:, None] + offsets[well]),
        target=well % 4,
        groups=well // 4 if replicates else well,
        doses=doses,
        capacity=capacity,
        mutual_information=information,
        pcd=ndtr(distance * np.abs(doses - doses[:, None]) / 2),
    )


@cache
def evenly_spaced_normals(n_inputs, distance):
    """Capacity and uniform MI in bits, by the Blahut-Arimoto iteration on a fine grid."""
    grid, means = np.linspace(-8, 8 + n_inputs * distance, 2000), distance * np.arange(n_inputs)
    channel = softmax(-((grid - means[:, None]) ** 2) / 2, axis=1)
    p, informations = np.full(n_inputs, 1 / n_inputs), []
    for _ in range(2000):
        divergences = rel_entr(channel, p @ channel).sum(axis=1)
        informations.append(max(p @ divergences / np.log(2), 0))
        p = softmax(np.log(p) + divergences)
    return round(informations[-1], 6), round(informations[0], 6)


GROUPED = {
    "16 wells of 50 cells; step 0.3, well SD 0.5": (16, 50, 0.3, 0.5),
    "16 wells of 50; step 1.5, well SD 0.5": (16, 50, 1.5, 0.5),
    "12 wells of 100; step 1, well SD 0.5": (12, 100, 1.0, 0.5),
    "40 wells of 20; step 0.6, well SD 1": (40, 20, 0.6, 1.0),
}
OTHERS = {
    "plateau of 12 doses": partial(plateau, 300),
    "two doses 5.5 SD apart": partial(
        plateau, 300, n_inputs=2, step=5.5, capacity=CEILING_CAPACITY
    ),
    **{name: lambda seed, own=own: wells(seed, *own) for name, own in GROUPED.items()},
    "6 replicates of 4 wells of 50; step 0.8, well SD 0.3": lambda seed: wells(
        seed, 24, 50, 0.8, 0.3, replicates=True
    ),
    "16 wells of 50 tracks; no signal, wells drift by SD 1": lambda seed: wells(
        seed, 16, 50, 0.0, 1.0, n_times=12
    ),
}


def covered(study):
    """Whether the fit's own intervals, and then the subsampled ones, hold the truth."""
    X, y, groups = study.data, study.target, study.get("groups")
    model = ChannelCapacity().fit(X, y, groups)
    result = confidence_interval(model, X, y, groups=groups, n_resamples=N_RESAMPLES)
    pairs = np.triu_indices(len(study.doses), 1)
    return [
        abs(model.capacity_ - study.capacity) <= 1.96 * model.capacity_se_,
        abs(model.mutual_information_ - study.mutual_information)
        <= 1.96 * model.mutual_information_se_,
        result.capacity.low <= study.capacity <= result.capacity.high,
        result.mutual_information.low <= study.mutual_information <= result.mutual_information.high,
        # The truth is itself good to 0.001, which matters where every cell is decoded.
        np.mean(
            ((result.pcd.low - 1e-3 <= study.pcd) & (study.pcd <= result.pcd.high + 1e-3))[pairs]
        ),
    ]


def intervals():
    families = np.resize(FAMILIES, N_RUNS)
    studies = (
        make_dose_response(300, family=str(family), random_state=seed)
        for seed, family in enumerate(families)
    )
    hits = np.array(list(map(covered, studies)))
    parts = {family: hits[families == family] for family in FAMILIES} | {"all six": hits}
    for name, draw in OTHERS.items():
        parts[name] = np.array([covered(draw(seed)) for seed in range(N_OTHER_RUNS)])
    write_table(
        "capacity-coverage",
        [
            "channel",
            "runs",
            "capacity ± 1.96 SE",
            "MI ± 1.96 SE",
            "capacity, subsampled",
            "MI, subsampled",
            "PCD, subsampled",
        ],
        [
            [name, len(part), *(f"{x:.1%}" for x in part.mean(axis=0))]
            for name, part in parts.items()
        ],
        f"The share of 95% intervals that hold the truth, for the default method with "
        f"{N_RESAMPLES} subsamples a run. Without wells there is one response and 300 cells an "
        "input. With wells there are four doses, whose mean responses are one step apart, in units "
        f"of the SD within a well. {COMMAND}",
    )


def ties(n_runs=60):
    rows = []
    for n_inputs, n_cells in [(12, 50), (12, 300), (30, 50), (30, 300)]:
        studies = (plateau(n_cells, seed, n_inputs) for seed in range(n_runs))
        models = [ChannelCapacity().fit(study.data, study.target) for study in studies]
        errors = np.array([model.capacity_ for model in models]) - BINARY_CAPACITY
        hits = np.abs(errors) <= [1.96 * model.capacity_se_ for model in models]
        error = f"{errors.mean():+.3f} ± {errors.std(ddof=1):.3f}"
        rows.append([n_inputs, n_cells, error, f"{hits.mean():.0%}"])
    write_table(
        "capacity-plateau",
        ["doses", "cells a dose", "error in bits", "truth within 1.96 SE"],
        rows,
        f"Half the doses give N(0, 1) and half N(2, 1), for a capacity of {BINARY_CAPACITY:.3f}. "
        f"Mean and SD over {n_runs} runs. {COMMAND}",
    )


def lucky_wells(n_runs=100):
    rows = []
    for n_wells, drift in [(8, 2), (12, 0.5), (12, 2), (12, 5), (16, 2), (24, 2)]:
        studies = (wells(seed, n_wells, 50, 0.0, drift, n_times=20) for seed in range(n_runs))
        models = [ChannelCapacity().fit(own.data, own.target, own.groups) for own in studies]
        bits = np.array([model.capacity_ for model in models])
        hits = bits <= [1.96 * model.capacity_se_ for model in models]
        figures = (f"{each:.2f}" for each in (np.median(bits), bits.mean(), bits.max()))
        rows.append([n_wells, drift, *figures, f"{hits.mean():.0%}"])
    write_table(
        "capacity-wells",
        ["wells", "drift", "median", "mean", "worst run", "0 within 1.96 SE"],
        rows,
        f"Capacity in bits where the truth is 0, over {n_runs} runs. Four doses share the wells, "
        "which hold 50 tracks of 20 frames and are given as groups. Each well drifts as a random "
        f"walk, whose final SD is in units of the noise. {COMMAND}",
    )


def null_p_value(design, seed):
    generator = np.random.default_rng(seed)
    y, X = np.repeat(np.arange(3), 60), generator.normal(size=(180, 1))
    model, groups = ChannelCapacity(), None
    if design == "wells with offsets":
        groups = np.arange(180) // 15
    elif design == "replicates with offsets":
        groups = np.where(generator.random(180) < 0.3, y, generator.integers(4, size=180))
    elif design == "a batch that goes with the dose":
        batch = np.where(generator.random(180) < 0.5, y, generator.integers(3, size=180))
        model, X = ChannelCapacity(side_variables=1), np.c_[X[:, 0] + batch, batch]
    elif design == "replicates whose wells have offsets":
        groups = np.arange(180) // 15 % 4
        X += 0.5 * generator.normal(size=(12, 1))[np.arange(180) // 15]
    if groups is not None:
        X += generator.normal(size=(groups.max() + 1, 1))[groups]
    return permutation_test(
        model, X, y, groups=groups, n_permutations=N_PERMUTATIONS, random_state=seed
    ).p_value


def null_p_values():
    levels = (0.05, 0.1, 0.25, 0.5)
    designs = [
        "independent cells",
        "wells with offsets",
        "replicates with offsets",
        "replicates whose wells have offsets",
        "a batch that goes with the dose",
    ]
    rows = []
    for design in designs:
        p = np.array([null_p_value(design, seed) for seed in range(N_RUNS)])
        shares = (f"{np.mean(p <= a):.3f} ± {np.sqrt(a * (1 - a) / N_RUNS):.3f}" for a in levels)
        rows.append([design, N_RUNS, *shares])
    write_table(
        "capacity-null",
        ["no dose effect, and", "runs", *(f"P(p ≤ {a})" for a in levels)],
        rows,
        f"3 inputs x 60 cells and {N_PERMUTATIONS} permutations; ± is the simulation's standard "
        f"error. {COMMAND}",
    )


if __name__ == "__main__":
    warnings.simplefilter("error")
    ties()
    lucky_wells()
    intervals()
    null_p_values()
