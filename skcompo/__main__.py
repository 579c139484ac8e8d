"""Run both analyses on simulated data, or on the published data in a folder."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils import Bunch

from skcompo import ChannelCapacity, CompositionalMaxEnt, LogitNormalCompositional
from skcompo._utils.extras import import_extra
from skcompo._utils.tables import read_numbers
from skcompo._utils.typing import Table
from skcompo.datasets import fetch_metabric, fetch_nfkb, make_dose_response, make_maxent

_PAIRS_SHOWN = 8


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m skcompo", description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        help="holds metabric.csv and nfkb.csv, or the files that skcompo.datasets.fetch_metabric "
        "and fetch_nfkb keep; nothing is downloaded",
    )
    folder = parser.parse_args(arguments).folder
    if folder is None:
        table, cells = simulate()
        report_interactions(table)
        report_capacity(cells)
        return
    if not folder.is_dir():
        parser.error(f"{folder} is not a folder")
    for name, read, report in [
        ("METABRIC", read_metabric, report_interactions),
        ("NF-kB", read_nfkb, report_capacity),
    ]:
        try:
            report(read(folder))
        except (OSError, ImportError, ValueError) as error:
            parser.error(f"cannot analyse the {name} data in {folder}. {error}")


def simulate() -> tuple[Bunch, Bunch]:
    table = make_maxent(500, 12, graph="band", n_edges=_PAIRS_SHOWN, random_state=0)
    table.update(source="simulated", feature_names=list("ABCDEFGHIJKL"))
    cells = make_dose_response(500, family="pulse", random_state=0)
    cells.update(source="simulated", feature_names=[f"minute {time:g}" for time in cells.times])
    return table, cells


def read_metabric(folder: Path) -> Bunch:
    source = "METABRIC, from Weistuch et al. 2022"
    if (folder / "Metabric_Input.csv").exists():
        table = fetch_metabric(data_home=folder, download_if_missing=False, as_frame=False)
        return Bunch(source=source, data=table.data, feature_names=table.feature_names)
    amounts = _read_csv(folder / "metabric.csv")
    return Bunch(source=source, data=amounts, feature_names=list(amounts))


def read_nfkb(folder: Path) -> Bunch:
    source = "NF-kB, from Jetka et al. 2019"
    if (folder / "data_nfkb.rda").exists():
        cells = fetch_nfkb(data_home=folder, download_if_missing=False, as_frame=False)
        return Bunch(source=source, **cells)
    responses = _read_csv(folder / "nfkb.csv")
    if "signal" not in responses:
        raise ValueError(
            f"nfkb.csv needs the doses in a column 'signal', but has {list(responses)[:6]}."
        )
    doses = responses.pop("signal")
    return Bunch(source=source, data=responses, target=doses, feature_names=list(responses))


def report_interactions(table: Bunch) -> None:
    X, names = table.data, table.feature_names
    model = CompositionalMaxEnt().fit(X)
    print(f"Interactions between {len(names)} parts in {len(X)} samples ({table.source})\n")
    folds = KFold(5, shuffle=True, random_state=0)
    maxent, logit_normal = (
        cross_val_score(density, X, cv=folds).mean()
        for density in (model, LogitNormalCompositional())
    )
    pairs = np.triu_indices(len(names), 1)
    pair_names = [f"{names[i]}-{names[j]}" for i, j in zip(*pairs, strict=True)]
    K = model.interactions_[pairs]
    network = CompositionalMaxEnt(l1_ratio=1).fit(X).partial_correlations_[pairs]
    _print_facts(
        ("held-out log density", f"max-ent {maxent:.2f}, logit-normal {logit_normal:.2f} nats"),
        ("largest fields h", ", ".join(names[i] for i in np.argsort(-model.fields_)[:3])),
        ("highest and lowest K", f"{pair_names[K.argmax()]}, {pair_names[K.argmin()]}"),
    )

    strongest = np.argsort(-np.abs(network))[:_PAIRS_SHOWN]
    columns = {
        "strongest pairs": [pair_names[pair] for pair in strongest],
        "partial correlation": [f"{value:+.2f}" for value in network[strongest]],
    }
    if "network" in table:
        signs = np.sign(table.network[pairs][strongest]).astype(int)
        columns["true link"] = [("negative", "none", "positive")[sign + 1] for sign in signs]
    _print_columns(columns)


def report_capacity(cells: Bunch) -> None:
    complete = np.isfinite(read_numbers(cells.data)).all(axis=1)
    # If every row has a gap, the estimator can say which column is at fault.
    kept = complete if complete.any() else ~complete
    X, y = cells.data[kept], cells.target[kept]
    channel = ChannelCapacity().fit(X, y)
    print(
        f"Information about the dose in {len(X):,} cells at {X.shape[1]} times ({cells.source})\n"
    )
    published = ChannelCapacity(method="slemi", max_iter=100, tol=0).fit(X, y)
    alone = [ChannelCapacity().fit(column[:, None], y).capacity_ for column in np.asarray(X).T]
    best = cells.feature_names[np.argmax(alone)]
    facts = [
        ("capacity, held out", f"{channel.capacity_:.3f} +/- {channel.capacity_se_:.3f} bits"),
        ("by the published recipe", f"{published.capacity_:.3f} bits"),
        ("best single time", f"{max(alone):.3f} bits ({best})"),
        ("equally likely doses", f"{channel.mutual_information_:.3f} bits"),
    ]
    if "capacity" in cells:
        facts.insert(1, ("true capacity", f"{cells.capacity:.3f} bits"))
    if not complete.all():
        facts.append(("left out for gaps", f"{np.sum(~complete):,} cells"))
    _print_facts(*facts)

    order = channel.dose_order_
    from_next = np.asarray(channel.pcd_)[order[:-1], order[1:]]
    _print_columns(
        {
            "dose": [str(dose).removesuffix(".0") for dose in channel.classes_[order]],
            "optimal share": [f"{p:.0%}" for p in channel.optimal_input_distribution_[order]],
            "told from the next dose": [f"{p:.0%}" for p in from_next] + [""],
        }
    )


def _read_csv(path: Path) -> Table:
    pandas = import_extra("pandas")
    try:
        # Without index_col, a comma at the end of each row would shift every column by one.
        table = pandas.read_csv(path, index_col=False)
    except ValueError as error:
        raise ValueError(f"{path.name} is not a CSV file in UTF-8: {error}") from error
    if table.shape[1] < 2 or table.empty:
        raise ValueError(
            f"{path.name} must have a header and then rows, with commas between the columns. Its "
            f"header reads {str(table.columns[0])[:60]!r}, and it has {len(table)} rows."
        )
    return table


def _print_facts(*facts: tuple[str, str]) -> None:
    print("".join(f"  {name:<26}{value}\n" for name, value in facts))


def _print_columns(columns: dict[str, list[str]]) -> None:
    texts = [[heading, *column] for heading, column in columns.items()]
    widths = [max(map(len, column)) for column in texts]
    for first, *rest in zip(*texts, strict=True):
        print(f"  {first:<{widths[0]}}   {'   '.join(map(str.rjust, rest, widths[1:]))}".rstrip())
    print()


if __name__ == "__main__":
    main()
