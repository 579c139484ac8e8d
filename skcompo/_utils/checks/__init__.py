"""Refusing what would be analysed without complaint, but is not the data that the user meant.

Each check looks for an exact pattern that measurements all but never show by chance. It looks at
the first rows, and reads the rest only if those are suspect. Each message names the cure, and the
way out for a table that really is as it should be.
"""

from skcompo._utils.checks.compositions import check_amounts
from skcompo._utils.checks.numbering import check_columns_are_named
from skcompo._utils.checks.responses import check_responses
from skcompo._utils.checks.row_labels import check_distinct_labels, check_same_rows

__all__ = [
    "check_amounts",
    "check_columns_are_named",
    "check_distinct_labels",
    "check_responses",
    "check_same_rows",
]
