"""A fitted density's network: its edges, how stable they are, and how conditions differ."""

from skcompo.network._edges import edges, to_networkx

__all__ = ["edges", "to_networkx"]
