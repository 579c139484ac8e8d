"""From the counts and metadata of oak leaves to the partners of their mildew."""

import sys
from pathlib import Path

import networkx as nx
import pandas as pd

from skcompo import CompositionalMaxEnt, covariate_effects
from skcompo.network import stability, to_networkx
from skcompo.plotting import EffectsDisplay, NetworkDisplay

data, out = Path(sys.argv[1]), Path(sys.argv[2])
counts, leaves = pd.read_csv(data / "oaks.csv"), pd.read_csv(data / "oaks_covariates.csv")
X = counts.join(leaves["tree"])
kingdoms = ["bacteria" if name.startswith("b_") else "fungi" for name in counts]
model = CompositionalMaxEnt(l1_ratio=1, covariates="tree", blocks=kingdoms).fit(X)

stable = stability(model, X).edges.query("frequency >= 0.5")
print(stable.query("source == 'E_alphitoides' or target == 'E_alphitoides'").round(3).to_string())
graph = to_networkx(model, edges=stable)
print("hubs:", sorted(graph.degree, key=lambda node: -node[1])[:5])
modules = nx.community.louvain_communities(graph, weight="strength", seed=0)
nx.set_node_attributes(graph, {n: k for k, each in enumerate(modules) for n in each}, "module")
nx.write_graphml(graph, out / "oaks.graphml")
NetworkDisplay.from_estimator(model, edges=stable).figure_.savefig(out / "oaks-network.png")
EffectsDisplay(covariate_effects(model, X)).plot().figure_.savefig(out / "oaks-effects.png")
