"""The max-ent family: its exponent, and how to normalise it and sample from it.

The density is ``exp(exponent)`` on the simplex, where the exponent is quadratic. Its *stiffness* is
minus its Hessian, which for a Gaussian would be the precision matrix.

Expectation propagation (EP) replaces each boundary ``share >= 0`` by a Gaussian factor, its *site*.
An array called ``sites`` holds their precisions. A part's *cavity* is its Gaussian marginal without
its own site, and its *tilted* distribution is the cavity truncated at the true boundary.
"""
