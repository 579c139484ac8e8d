"""Standard errors of a fitted model of the amounts: for its edges, and for its effects."""
