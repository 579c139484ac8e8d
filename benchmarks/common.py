"""Reading the published data sets, and writing the tables that the docs include."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).resolve().parents[1]


def data_folder() -> Path:
    folder = Path(os.environ.get("SKCOMPO_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        raise SystemExit("The published data sets are absent: set SKCOMPO_DATA to their folder.")
    return folder


def read_table(name: str) -> pd.DataFrame:
    return pd.read_csv(data_folder() / f"{name}.csv")


def write_table(
    name: str, header: Sequence[str], rows: Sequence[Sequence[object]], note: str = ""
) -> None:
    """Print a Markdown table, and save it as ``docs/tables/NAME.md``."""
    lines = [header, ["---"] * len(header), *rows]
    text = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    if note:
        text += f"\n{note}\n"
    print(text)
    path = ROOT / "docs" / "tables" / f"{name}.md"
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
