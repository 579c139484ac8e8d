"""Adding up the rows of each independent unit, such as a subject or a batch."""

import numpy as np
from scipy import sparse

from skcompo._utils.typing import Integers


def summing_matrix(units: Integers) -> sparse.csr_array:
    """Its product with a table has a row of sums for each unit. Units are numbered from 0."""
    return sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units)))))
