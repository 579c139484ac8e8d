"""Simulated data with a known truth, and the data of the two published studies."""

from skcompo.datasets._dose_response import make_dose_response
from skcompo.datasets._lotka_volterra import make_lotka_volterra
from skcompo.datasets._networks import make_logit_normal, make_maxent
from skcompo.datasets._published import fetch_metabric, fetch_nfkb
from skcompo.datasets._tracks import make_tracks

__all__ = [
    "fetch_metabric",
    "fetch_nfkb",
    "make_dose_response",
    "make_logit_normal",
    "make_lotka_volterra",
    "make_maxent",
    "make_tracks",
]
