"""The study designs under which a test shuffles the stimulus or the side variables."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import fdtri

from skcompo._utils.labels import encode_by_appearance, encode_rows
from skcompo._utils.study_design import Permutations, StudyDesign, code_of_each_group
from skcompo._utils.typing import Floats, Integers
from skcompo.information._cells import Cells

# A numeric side variable is cut into at most this many bins, each of at least this many units, so
# that there is something to shuffle within a bin.
_MOST_SIDE_BINS, _FEWEST_UNITS_IN_A_BIN = 10, 8
# The significance level of the F test for well offsets. It is high, because missing them gives
# false positives, while permuting whole wells without need only costs power.
_OFFSET_TEST_LEVEL = 0.25
# With fewer degrees of freedom than this, wells can be arranged in so few ways that it would cost
# nearly all the power. The test then has the usual level.
_FEW_DEGREES_OF_FREEDOM, _OFFSET_TEST_LEVEL_IF_FEW = 6, 0.05


def stimulus_permutations(cells: Cells) -> Permutations:
    """Permutations of the stimulus among cells with similar side variables.

    If wells have offsets of their own, whole wells are permuted, and not single cells.
    """
    groups, wells = cells.groups, cells.wells
    by_wells = groups is not None and wells is not None and _has_well_offsets(cells, groups, wells)
    strata = _side_strata(replace(cells, groups=wells) if by_wells else cells)
    return StudyDesign(cells.codes, groups, strata).permutations(whole_blocks=by_wells)


def side_permutations(cells: Cells) -> Permutations:
    """Permutations of the side variables, as whole rows, among the cells of each input."""
    side = encode_rows(cells.X[:, cells.side])
    return StudyDesign(side, cells.groups, strata=cells.codes).permutations(whole_blocks=False)


def _has_well_offsets(cells: Cells, groups: Integers, wells: Integers) -> bool:
    """Whether the cells of a well share a random offset in any response.

    A well is one input within one replicate (group), so this is the F test for their interaction in
    a two-way analysis of variance, with Bonferroni's correction over the responses. Shuffling
    single cells would leave such offsets out of the null, and they would pass for an effect.
    """
    _, first, sizes = np.unique(wells, return_index=True, return_counts=True)
    replicate = encode_by_appearance(groups[first])
    if replicate.max() + 1 == len(first):  # Every group is a single well.
        return False
    responses = np.ma.masked_invalid(cells.X[:, : cells.n_responses])
    responses = (responses - responses.mean(axis=0)).filled(0)
    means = _class_means(responses, wells, np.ones(len(wells)))
    within = np.sum((responses - means[wells]) ** 2, axis=0)
    # Regress the wells' means on their inputs, both centred by replicate, with weights by size.
    # What is left is the interaction.
    inputs, means = (
        np.sqrt(sizes)[:, None] * (table - _class_means(table, replicate, sizes)[replicate])
        for table in (np.eye(len(cells.classes))[cells.codes[first]], means)
    )
    effects, _, rank, _ = np.linalg.lstsq(inputs, means, rcond=1e-9)
    between = np.sum((means - inputs @ effects) ** 2, axis=0)
    between_df, within_df = len(first) - replicate.max() - 1 - rank, len(wells) - len(first)
    if min(between_df, within_df) < 1:
        return False
    is_few = between_df < _FEW_DEGREES_OF_FREEDOM
    level = _OFFSET_TEST_LEVEL_IF_FEW if is_few else _OFFSET_TEST_LEVEL
    limit = fdtri(between_df, within_df, 1 - level / cells.n_responses)
    rounding = 1e-12 * responses.var(axis=0)
    return bool(np.any(between / between_df > limit * within / within_df + rounding))


def _class_means(table: Floats, codes: Integers, weights: Floats | Integers) -> Floats:
    """The weighted mean of the rows that have each code, of shape (n_codes, n_columns)."""
    shares = weights / np.bincount(codes, weights)[codes]
    return np.asarray(sparse.csr_array((shares, (codes, np.arange(len(codes))))) @ table)


def _side_strata(cells: Cells) -> Integers:
    """Each cell's stratum: its combination of side variables, with numeric ones cut at quantiles.

    Shuffling within strata preserves the association between the stimulus and the side variables.
    """
    side, layout = cells.X[:, cells.side], cells.layout
    widths = [1 if levels is None else len(levels) for levels in layout.levels]
    for column, levels in zip(np.cumsum(widths, dtype=int) - 1, layout.levels, strict=True):
        if levels is None:
            values = side[:, column]
            if cells.groups is not None:  # A group that moves whole must lie in one bin.
                sizes = np.maximum(np.bincount(cells.groups), 1)
                means = (np.bincount(cells.groups, values) / sizes)[cells.groups]
                is_whole = code_of_each_group(cells.codes, cells.groups)[cells.groups] >= 0
                values = np.where(is_whole, means, values)
            n_bins = cells.units_per_input.sum() // _FEWEST_UNITS_IN_A_BIN
            n_bins = int(np.clip(n_bins, 1, _MOST_SIDE_BINS))
            edges = np.quantile(values, np.arange(1, n_bins) / n_bins)
            side[:, column] = np.searchsorted(edges, values)
    return encode_rows(side)
