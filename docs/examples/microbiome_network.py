import sys

import networkx as nx
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skcompo import CompositionalMaxEnt, LogitNormalCompositional, network, plotting, preprocessing

counts, folder = pd.read_csv(sys.argv[1]), sys.argv[2]
densities = [CompositionalMaxEnt(l1_ratio=1), LogitNormalCompositional(l1_ratio=1)]
pipeline = Pipeline([("zeros", preprocessing.ZeroReplacer()), ("density", densities[0])])
model = GridSearchCV(pipeline, {"density": densities}).fit(counts)
stable = network.stability(model, counts, n_jobs=-1).edges.query("stars_frequency >= 0.9")
print(model.best_params_["density"], "with", len(stable), "stable edges")
stable.to_csv(f"{folder}/edges.csv", index=False)
nx.write_graphml(network.to_networkx(model, edges=stable), f"{folder}/network.graphml")
plotting.NetworkDisplay.from_estimator(model, edges=stable).figure_.savefig(f"{folder}/network.png")
