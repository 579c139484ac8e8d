"""From measurements with detection limits to a network, a filled table and the outliers."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from skcompo import CompositionalMaxEnt, DensityImputer, LogitNormalCompositional
from skcompo.plotting import NetworkDisplay

data, out = Path(sys.argv[1]), Path(sys.argv[2])
ppm = pd.read_csv(data / "la_paloma.csv")
limits = pd.read_csv(data / "la_paloma_limits.csv", index_col="part")["limit"]

sparse = CompositionalMaxEnt(l1_ratio=1, detection_limit=limits).fit(ppm)
dense = LogitNormalCompositional(detection_limit=limits).fit(ppm)
filled = DensityImputer(dense).set_output(transform="pandas").fit_transform(ppm)
print("least typical samples:", pd.Series(dense.mahalanobis(ppm)).nlargest(3).index.tolist())

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
NetworkDisplay.from_estimator(sparse, ax=left)
for label, rows in {"measured": ppm["Ni"] > 0, "imputed": ppm["Ni"] == 0}.items():
    right.loglog(filled.loc[rows, "Cr"], filled.loc[rows, "Ni"], "o", label=label)
right.axhline(limits["Ni"], color="grey", linestyle="dashed", label="detection limit")
right.set(xlabel="Cr (µg/g)", ylabel="Ni (µg/g)")
right.legend()
figure.savefig(out / "sediments.png")
