"""From a user's table to what the solvers see, by the parameters that both densities share."""

import reprlib
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skcompo._density.observation.counts import are_whole
from skcompo._density.observation.covariates import Covariate, encode_covariates, learn_covariates
from skcompo._density.observation.entries import Entries, ObservedTable
from skcompo._density.observation.measurement import (
    LIMIT_FRACTION,
    Measurement,
    learn_measurement,
    read_entries,
)
from skcompo._utils.amounts import (
    MAX_PARTS,
    close_rows,
    part_columns,
    part_labels,
    part_names,
    read_amounts,
)
from skcompo._utils.columns import KEEPING_LABELS, find_each
from skcompo._utils.labels import as_objects, is_missing, show_label
from skcompo._utils.rows import read_weights
from skcompo._utils.storage import stored_record
from skcompo._utils.tables import (
    as_table,
    column_labels,
    column_names,
    locate,
    take_columns,
    to_dense,
)
from skcompo._utils.typing import Floats, Integers, Table

# If more than this share of the parts lie between covariates, that is just the table's layout.
_FEW_OF_THE_PARTS = 0.1
_ADDING_TO_BLOCKS = (
    "Add one. If a filter pooled that part from several blocks, use pool=False or filter each "
    "block by itself."
)


@stored_record("table reader")
@dataclass(frozen=True)
class TableReader:
    """What a density learnt in ``fit`` about its table, by which it reads every other table.

    Attributes
    ----------
    block_labels : list
    block_of_part : ndarray of shape (n_parts,)
        Positions in ``block_labels``.
    measurements : list of Measurement
        One for each block.
    covariates : list of Covariate
    scores_exactly : bool
        Whether new rows are scored as they stand, zeros included, as in the paper.
    """

    block_labels: list[Any]
    block_of_part: Integers
    measurements: list[Measurement]
    covariates: list[Covariate]
    scores_exactly: bool = False

    @classmethod
    def without_training(cls, n_parts: int, exact: bool) -> "TableReader":
        measurements = [Measurement.without_training(n_parts)]
        return cls([None], np.zeros(n_parts, dtype=np.intp), measurements, [], exact)

    @property
    def membership(self) -> Floats:
        return np.eye(len(self.block_labels))[self.block_of_part]

    def entries(self, amounts: Floats, limit_fraction: float) -> Entries:
        """What each entry says. ``limit_fraction`` sets the automatic limits of zeros."""
        if len(self.measurements) == 1:
            return read_entries(amounts, self.measurements[0], limit_fraction)
        entries = Entries.exact(np.empty_like(amounts))
        for block, measurement in enumerate(self.measurements):
            parts = self.block_of_part == block
            own = read_entries(amounts[:, parts], measurement, limit_fraction)
            entries.kinds[:, parts], entries.values[:, parts] = own.kinds, own.values
        return entries


@dataclass(frozen=True)
class UserTable:
    """A validated table. ``amounts`` is dense, has NaN for gaps, and must not be modified."""

    amounts: Floats
    weights: Floats
    covariate_columns: Table

    def observed(
        self, reader: TableReader, limit_fraction: float = LIMIT_FRACTION, *, exactly: bool = False
    ) -> ObservedTable:
        """With the rows of weight 0 left out. ``exactly`` takes even a zero as an exact share."""
        terms = encode_covariates(reader.covariates, self.covariate_columns, self.weights)
        rows = slice(None) if self.weights.all() else self.weights > 0
        if exactly:
            entries = Entries.exact(close_rows(self.amounts[rows]))
        else:
            entries = reader.entries(self.amounts[rows], limit_fraction)
        return ObservedTable(entries, self.weights[rows], terms[rows], reader.membership)

    def counted_amounts(self) -> Floats:
        return self.amounts if self.weights.all() else self.amounts[self.weights > 0]


def read_table(
    density: Any, X: Table, *, reset: bool, sample_weight: ArrayLike | None = None
) -> UserTable:
    """Validate a density's input. ``reset`` is true in ``fit``, which records the columns."""
    X = as_table(X)
    amounts = read_amounts(
        density,
        X,
        reset=reset,
        covariates=density.covariates,
        allow_nan=density.nan_policy == "missing",
        min_rows=2,
        max_parts=MAX_PARTS,
    )
    amounts = np.ascontiguousarray(to_dense(amounts))
    if not np.einsum("ij->i", amounts).min() > 0:
        close_rows(np.nan_to_num(amounts), X)  # Names the first row in which nothing was found.
    if reset and density.counts is True:
        fractional = ~(are_whole(amounts) | np.isnan(amounts))
        if fractional.any():
            raise ValueError(
                f"counts=True, but {locate(fractional, X, part_columns(density))} is not a whole "
                "number. Pass the raw counts, round estimated ones, or use counts='auto'."
            )
    weights = read_weights(sample_weight, X)
    columns = density._covariate_columns
    if reset and len(columns):
        _warn_of_a_part_among_covariates(X, columns)
    return UserTable(
        amounts,
        np.ones(len(amounts)) if weights is None else weights,
        take_columns(X, columns) if len(columns) else None,
    )


def _warn_of_a_part_among_covariates(X: Table, columns: Integers) -> None:
    """Metadata is joined as adjacent columns, and one of them is easily left out of the list."""
    between = np.setdiff1d(np.arange(columns.min(), columns.max()), columns)
    n_parts = X.shape[1] - len(columns)
    if column_labels(X) is not None and 0 < len(between) < _FEW_OF_THE_PARTS * n_parts:
        warnings.warn(
            f"Column {show_label(column_names(X, between)[0])} lies between covariates, but is "
            "taken as a part. If it describes the samples, drop it or add it to covariates. If it "
            "is a part, move it to the other parts.",
            UserWarning,
            stacklevel=5,
        )


def learn_reader(density: Any, table: UserTable, counts: bool | None) -> TableReader:
    """Learn how the training table was measured. ``counts`` is None to decide by the table."""
    amounts, weights = table.counted_amounts(), table.weights[table.weights > 0]
    if np.isnan(amounts[0]).any() and (is_empty := np.isnan(amounts).all(axis=0)).any():
        raise ValueError(
            f"Part {show_label(part_names(density)[is_empty.argmax()])} is NaN in every row, so "
            "nothing is known of it. Drop its column."
        )
    block_labels, block_of_part = _read_blocks(
        density.blocks, part_labels(density), part_names(density)
    )
    limits = _read_limits(
        density.detection_limit, part_labels(density), part_names(density), amounts
    )
    measurements = []
    for block in range(len(block_labels)):
        parts = block_of_part == block if len(block_labels) > 1 else slice(None)
        measurements.append(learn_measurement(amounts[:, parts], weights, counts, limits[parts]))
    if len(block_labels) > 1:
        _refuse_blocks_without_ratios(amounts, block_labels, block_of_part)
    all_labels = density._column_labels or [f"x{at}" for at in range(density.n_features_in_)]
    labels = [all_labels[at] for at in density._covariate_columns]
    covariates = learn_covariates(table.covariate_columns, labels, table.weights) if labels else []
    return TableReader(block_labels, block_of_part, measurements, covariates)


def block_membership(density: Any) -> Floats:
    """Of a fitted density: 1 where a part is in a block, and 0 elsewhere."""
    if getattr(density, "blocks", None) is None:
        return np.ones((len(density.mean_), 1))
    return density._reader.membership


def read_new_covariates(covariates: list[Covariate], given: Table) -> Floats:
    """The terms of a table that has the covariates by label, or has just them in their order."""
    labels = [covariate.label for covariate in covariates]
    if isinstance(given, dict):
        raise ValueError("covariates must be a table. Pass pandas.DataFrame(covariates).")
    if hasattr(given, "to_frame"):
        given = given.to_frame()
    elif len(covariates) == 1 and np.ndim(given) == 1:
        given = as_objects(given)[:, None]
    given = as_table(given)
    own = column_labels(given)
    if own is not None and not set(map(str, own)).isdisjoint(map(str, labels)):
        given = take_columns(given, find_each(labels, own, len(own), "The model's covariates"))
    elif given.shape[1] != len(labels):
        raise ValueError(
            f"covariates has the columns {column_names(given)}, but the model's are {labels}."
        )
    return encode_covariates(covariates, given, np.ones(given.shape[0]))


def read_depths(depth: Table, block_labels: list[Any]) -> NDArray[np.int64]:
    """Of shape (1 or n_samples, n_blocks). Labelled columns are matched to the blocks."""
    n_blocks, labels = len(block_labels), column_labels(depth)
    if n_blocks > 1 and labels is not None:
        position_of = {str(label): position for position, label in enumerate(labels)}
        if all(str(block) in position_of for block in block_labels):
            depth = take_columns(depth, np.array([position_of[str(b)] for b in block_labels]))
        elif labels != list(range(n_blocks)):
            raise ValueError(
                f"depth has the columns {labels}, but the blocks are {block_labels}. Label them "
                "so, or pass an array in that order."
            )
    depths = np.asarray(depth)
    depths = depths.reshape(-1, 1) if depths.ndim < 2 else depths
    is_numeric = depths.dtype.kind in "iuf" and depths.size and np.isfinite(depths).all()
    if not (is_numeric and depths.min() >= 0 and np.all(depths % 1 == 0)):
        raise ValueError("depth must hold whole numbers from 0 up: the total count of each row.")
    if depths.shape[1:] not in ((1,), (n_blocks,)):
        raise ValueError(
            f"depth has the shape {depths.shape}, but the model has {n_blocks} block(s). Pass a "
            "number, one for each row, or a table with a column for each block."
        )
    return np.broadcast_to(depths.astype(np.int64), (len(depths), n_blocks))


def count_draws(n_samples: int, **tables: NDArray[Any] | None) -> int:
    """The number of draws. Anything of length 1 is repeated."""
    for name, table in tables.items():
        if table is not None and len(table) > 1:
            if n_samples not in (1, len(table)):
                raise ValueError(f"{name} has {len(table)} rows, but there are {n_samples} draws.")
            n_samples = len(table)
    return n_samples


def _read_blocks(
    blocks: Any, labels: list[Any] | None, names: NDArray[np.object_]
) -> tuple[list[Any], Integers]:
    """The distinct labels in order of appearance, and each part's position among them."""
    if blocks is None:
        return [None], np.zeros(len(names), dtype=np.intp)
    if hasattr(blocks, "items") and not _is_numbered(blocks, labels):
        # It may name more parts than X has, so that a filter can come first.
        block_of = {str(part): block for part, block in blocks.items()}
        for name in names:
            if str(name) not in block_of:
                cure = KEEPING_LABELS if labels is None else _ADDING_TO_BLOCKS
                raise ValueError(f"blocks has no entry for part {show_label(name)}. {cure}")
        blocks = [block_of[str(name)] for name in names]
    elif hasattr(blocks, "items"):
        blocks = [blocks[position] for position in range(len(blocks))]
    given = as_objects([] if isinstance(blocks, str) or not np.iterable(blocks) else blocks)
    if len(given) != len(names):
        raise ValueError(
            f"blocks has {len(given)} labels, but X has {len(names)} parts, ending with "
            f"{show_label(names[-1])}. Pass one label for each part, and none for the covariates, "
            "or a mapping from parts to labels. Drop any column that is neither."
        )
    if (missing := is_missing(given)).any():
        raise ValueError(f"blocks is missing for part {show_label(names[missing.argmax()])}.")
    distinct = list(dict.fromkeys(given.tolist()))
    positions = np.array([distinct.index(label) for label in given])
    if (sizes := np.bincount(positions)).min() < 2:
        raise ValueError(
            f"Block {show_label(distinct[sizes.argmin()])} has only the part "
            f"{show_label(names[positions == sizes.argmin()][0])}, and one part has no ratios. "
            "Put it in the block that it was measured with, or make it a covariate."
        )
    return distinct, positions


def _refuse_blocks_without_ratios(amounts: Floats, labels: list[Any], blocks: Integers) -> None:
    n_detected = np.bincount(blocks, (amounts > 0).any(axis=0))
    if n_detected.min() < 2:
        raise ValueError(
            f"Block {show_label(labels[n_detected.argmin()])} has fewer than two parts that were "
            "ever detected, so it has no ratios. Drop its columns."
        )


def _is_numbered(mapping: Any, labels: list[Any] | None) -> bool:
    """Whether its keys are 0, 1, 2, ..., and these are not the parts' labels."""
    keys = set(mapping.keys())
    return keys == set(range(len(mapping))) and not keys.issuperset(labels or [None])


def _read_limits(
    setting: Any, labels: list[Any] | None, names: NDArray[np.object_], amounts: Floats
) -> Floats:
    """Each part's detection limit in the table's unit, with NaN where it is automatic."""
    limits = np.full(len(names), np.nan)
    if isinstance(setting, str) and setting == "auto":
        return limits
    if hasattr(setting, "columns"):
        raise ValueError(
            "detection_limit is a table. Pass one column of it, as a Series with the parts as its "
            "index, such as limits.set_index('part')['limit']."
        )
    parts: Any = slice(None)
    if hasattr(setting, "items"):
        limit_of = {str(part): limit for part, limit in setting.items()}
        if labels is not None and all(str(label) in limit_of for label in labels):
            # No part's label is misspelt, so other keys are those of parts that a filter dropped.
            setting = [limit_of[str(label)] for label in labels]
        else:
            parts = find_each(setting.keys(), labels, len(names), "detection_limit")
            setting = [limit for _, limit in setting.items()]
    try:
        limits[parts] = np.asarray(setting, dtype=np.float64)
        is_valid = setting is not None and not np.any(limits < 0)
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise ValueError(
            f"detection_limit must be 'auto', a positive number, one for each of the {len(names)} "
            f"parts, or a dict or Series from parts to numbers, not {reprlib.repr(setting)}. If "
            "the limits differ between rows, give each part its highest."
        )
    limits[limits == 0] = np.nan  # Tables of limits mark the parts that have none with 0.
    largest = np.fmax.reduce(amounts, axis=0)
    if (too_high := (limits > largest) & (largest > 0) | np.isinf(limits)).any():
        part = too_high.argmax()
        raise ValueError(
            f"The detection_limit of part {show_label(names[part])} is {limits[part]:g}, above "
            f"its largest value, {largest[part]:g}. Give limits in the unit of the table."
        )
    return limits
