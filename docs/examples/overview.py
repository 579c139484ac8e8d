"""Draw one picture of both analyses, on simulated data."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from skcompo import ChannelCapacity, CompositionalMaxEnt
from skcompo.datasets import make_dose_response, make_maxent
from skcompo.plotting import CapacityCurveDisplay, NetworkDisplay, PCDDisplay, TernaryDensityDisplay

table = make_maxent(500, 14, graph="scale_free", spread=0.6, random_state=1)
X = pd.DataFrame(table.data, columns=list("ABCDEFGHIJKLMN"))
model = CompositionalMaxEnt(l1_ratio=1).fit(X)
cells = make_dose_response(300, family="pulse", random_state=0)
channel = ChannelCapacity().fit(cells.data, cells.target)

figure, axes = plt.subplots(1, 4, figsize=(15.5, 3.8), layout="constrained")
triangle = TernaryDensityDisplay.from_estimator(model, X, ax=axes[0]).ax_
NetworkDisplay.from_estimator(model, max_edges=14, ax=axes[1])
CapacityCurveDisplay.from_estimator(
    channel, cells.data, cells.target, times=cells.times, ax=axes[2]
)
PCDDisplay.from_estimator(channel, ax=axes[3])
titles = ["Fitted density", "Direct interactions", "Information about the dose", "Doses told apart"]
for ax, title in zip([triangle, *axes[1:]], titles, strict=True):
    ax.set_title(title)
axes[2].set(xlabel="minutes", ylim=(0, 1.75))
figure.savefig(Path(sys.argv[1], "overview.png"), dpi=90)
