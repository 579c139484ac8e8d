"""Every Python block of the README and the guides runs, and the reference is complete."""

import re
import socket
from importlib import import_module
from pathlib import Path
from textwrap import dedent

import matplotlib.pyplot as plt
import pytest

import skcompo

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    """Each block's source, padded so that a traceback gives the line of the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(2)) + dedent(block[2])
        for block in BLOCK.finditer(text)
    ]


@pytest.fixture
def no_network(monkeypatch):
    """Names other than loopback do not resolve; a local dask cluster still works."""
    resolve = socket.getaddrinfo

    def resolve_locally(host, *args, **kwargs):
        if host not in ("localhost", "127.0.0.1", "::1", "", None):
            raise socket.gaierror(f"the docs must run offline, but one block looks up {host}")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_locally)


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch, request, no_network):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    request.addfinalizer(lambda: plt.close("all"))
    namespace = {"__name__": "__main__"}
    for source in python_blocks(page):
        code = compile(source, str(page), "exec")
        if not source.lstrip().startswith("# your data"):
            exec(code, namespace)


@pytest.mark.parametrize(
    "package", ["", ".datasets", ".information", ".network", ".plotting", ".preprocessing"]
)
def test_reference_lists_every_public_name(package):
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    section = reference.split(f".. currentmodule:: skcompo{package}\n")[1].split("```")[0]
    listed = re.findall(r"^   (\w+)$", section, re.MULTILINE)
    public = set(import_module(f"skcompo{package}").__all__)
    assert set(listed) == (public - set(skcompo.__all__) if package else public)
