"""How much a response tells about a stimulus: curves, intervals and tests."""

from skcompo.information._results import (
    CapacityCurve,
    ConfidenceInterval,
    Estimate,
    PermutationTest,
    ResponseComparison,
)

__all__ = [
    "CapacityCurve",
    "ConfidenceInterval",
    "Estimate",
    "PermutationTest",
    "ResponseComparison",
]
