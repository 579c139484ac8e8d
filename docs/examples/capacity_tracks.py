"""Draw the picture that opens the capacity guide, from a simulated long table of tracks."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

from skcompo import ChannelCapacity, plotting
from skcompo.datasets import make_tracks

table = make_tracks(random_state=0).data
X = table.pivot(index=["dose", "well", "cell"], columns="time", values="value")
y, well = X.index.get_level_values("dose"), X.index.get_level_values("well")
model = ChannelCapacity(nan_policy="interpolate").fit(X, y, groups=well)

figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
plotting.ResponseDisplay.from_data(X, y, ax=axes[0, 0])
plotting.CapacityCurveDisplay.from_estimator(model, X, y, groups=well, ax=axes[0, 1])
plotting.ConfusionDisplay.from_estimator(model, ax=axes[1, 0])
plotting.FractionalResponseDisplay.from_estimator(model, ax=axes[1, 1])
figure.savefig(Path(sys.argv[1], "capacity-tracks.png"), dpi=90)
