"""From a CSV file of counts to the edges that can be trusted, as a table, a graph and a picture."""

import sys

import networkx as nx
import pandas as pd

from skcompo import CompositionalMaxEnt, network, plotting

counts, folder = pd.read_csv(sys.argv[1]), sys.argv[2]
model = CompositionalMaxEnt(l1_ratio=1).fit(counts)
stable = network.stability(model, counts, n_jobs=-1).edges.query("frequency >= 0.9")
print(len(stable), "stable edges, at power", model.power_)
stable.to_csv(f"{folder}/edges.csv", index=False)
nx.write_graphml(network.to_networkx(model, edges=stable), f"{folder}/network.graphml")
plotting.NetworkDisplay.from_estimator(model, edges=stable).figure_.savefig(f"{folder}/network.png")
