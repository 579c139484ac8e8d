"""The list of views that the default classifier pools."""

from typing import Any

from skcompo.information._decoder.expansion import MAX_FEATURES
from skcompo.information._decoder.views.columns import ColumnBasis, Logarithms
from skcompo.information._decoder.views.durations import DwellTimes
from skcompo.information._decoder.views.dynamics import (
    Envelopes,
    LaggedCovariances,
    MultiscaleStatistics,
    Spectrum,
)
from skcompo.information._decoder.views.gaussian import GaussianPerInput
from skcompo.information._decoder.views.templates import ShiftedTemplates

# Each column gives at least three features, and the work grows with the cube of their number.
_MOST_COLUMNS_TO_EXPAND = 500
# With more columns, the 36 products of the quadratic basis cost too little to try it without them.
_MOST_COLUMNS_FOR_A_PLAIN_SPLINE = 40


def default_views() -> list[tuple[str, Any]]:
    """A new list of the views that :class:`ResponseClassifier` pools unless it is given others.

    Returns
    -------
    views : list of (str, transformer)
        Each view with its name. Add your own to the list, or take some out, and pass it as
        ``views``.

    Examples
    --------
    >>> dict(default_views())["spectrum"]
    Spectrum()
    """
    return [
        ("linear", ColumnBasis("linear")),
        ("spline", ColumnBasis("spline", max_columns=_MOST_COLUMNS_FOR_A_PLAIN_SPLINE)),
        ("quadratic", ColumnBasis("quadratic", max_columns=_MOST_COLUMNS_TO_EXPAND)),
        ("screened linear", ColumnBasis("linear", screen=True)),
        (
            "screened quadratic",
            ColumnBasis("quadratic", screen=True, max_columns=MAX_FEATURES // 3),
        ),
        ("logarithms", Logarithms()),
        ("gaussian", GaussianPerInput()),
        ("spectrum", Spectrum()),
        ("short lags", LaggedCovariances(max_lag=4)),
        ("long lags", LaggedCovariances()),
        ("statistics", MultiscaleStatistics()),
        ("envelopes", Envelopes()),
        ("dwell times", DwellTimes()),
        ("templates", ShiftedTemplates()),
    ]
