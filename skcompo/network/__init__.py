"""A fitted density's network: its edges, how stable they are, and how conditions differ."""

from skcompo.network._compare import compare
from skcompo.network._edges import edges
from skcompo.network._graph import to_networkx
from skcompo.network._stability import Stability, stability

__all__ = ["Stability", "compare", "edges", "stability", "to_networkx"]
