"""Capacity given side variables that go with the dose, with and without a real effect."""

import warnings
from functools import partial

import numpy as np

from benchmarks.common import write_table
from skcompo import ChannelCapacity

N_RUNS = 10
SHIFT = 1.5
CAPACITY = 0.76  # Of three unit normals 1.5 apart, by quadrature.


def stepped(generator, n_axes, n_steps, n_idle=0):
    """Each block of a time, or of a plate, has a level and gives four cells in five its dose."""
    place = generator.random((3000, n_axes))
    block = (place * n_steps).astype(int) @ n_steps ** np.arange(n_axes)
    usual = generator.integers(3, size=n_steps**n_axes)[block]
    y = np.where(generator.random(3000) < 0.8, usual, generator.integers(3, size=3000))
    return 2.0 * usual, np.c_[place, generator.normal(size=(3000, n_idle))], y, None


def batches(generator):
    level, place, y, _ = stepped(generator, 1, 12)
    return level, np.floor(12 * place), y, None


def plates(generator, n_plates, n_wells):
    well = np.arange(3000) * (3 * n_plates * n_wells) // 3000
    plate = well // (3 * n_wells)
    return 2 * generator.normal(size=n_plates)[plate], plate, well % 3, well


DESIGNS = {
    "12 batches, as a category": batches,
    "a time, with 36 steps": partial(stepped, n_axes=1, n_steps=36),
    "a time with 24 steps, and two idle columns": partial(stepped, n_axes=1, n_steps=24, n_idle=2),
    "two coordinates on a plate of 64 blocks": partial(stepped, n_axes=2, n_steps=8),
    "6 plates with a well for each dose; wells as groups": partial(plates, n_plates=6, n_wells=1),
    "4 plates with two wells for each; wells as groups": partial(plates, n_plates=4, n_wells=2),
}


def capacity(design, shift, seed):
    generator = np.random.default_rng(seed)
    level, side, y, groups = design(generator)
    X = np.c_[generator.normal(level + shift * y), side]
    return ChannelCapacity(side_variables=slice(1, None)).fit(X, y, groups=groups).capacity_


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Input . was hardly ever applied")
    rows = []
    for name, design in DESIGNS.items():
        runs = ([capacity(design, shift, seed) for seed in range(N_RUNS)] for shift in (0, SHIFT))
        rows.append([name, *(f"{np.mean(bits):.3f} ± {np.std(bits, ddof=1):.3f}" for bits in runs)])
    write_table(
        "capacity-side",
        ["side variables", "truth 0", f"truth {CAPACITY}"],
        rows,
        f"Capacity in bits, for 3 doses and 3,000 cells: mean and SD of {N_RUNS} runs. The side "
        "variables move the response by about 2 SD. In the first four rows they also set the dose "
        "of four cells in five. Made by `python -m benchmarks.capacity_side`.",
    )
