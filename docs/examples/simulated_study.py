"""How many samples does a network need? Simulate studies like a pilot's, and count the edges."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skcompo import CompositionalMaxEnt

pilot, rng = pd.read_csv(sys.argv[1]), np.random.default_rng(0)
truth = CompositionalMaxEnt(l1_ratio=1).fit(pilot)
strong = np.abs(truth.partial_correlations_) > 0.1

sizes, found = [25, 50, 100, 200, 400], []
for size in sizes:
    study = truth.sample(depth=rng.choice(pilot.sum(axis=1), size), random_state=rng)
    network = CompositionalMaxEnt(l1_ratio=1).fit(study).partial_correlations_
    found.append(np.mean(network[strong] != 0))

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
left.plot((pilot == 0).mean(), (study == 0).mean(axis=0), ".")
left.axline((0, 0), slope=1, color="grey")
left.set(xlabel="a taxon's share of zeros in the pilot", ylabel="in a simulated study")
right.plot(sizes, found, "o-")
right.set(xlabel="samples", ylabel="share of the strong edges found", ylim=(0, 1.02))
figure.savefig(Path(sys.argv[2], "simulated-study.png"))
