"""Time every case in a process of its own, and write the tables.

With an argument, run only the cases whose name contains it, and write nothing.
"""

import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from time import perf_counter

from benchmarks.common import write_table
from benchmarks.speed import capacity, counts, densities  # noqa: F401
from benchmarks.speed.case import CASES

HEADERS = {
    "rivals": ["work", "input", "skcompo", "peak memory", "rival", "its time", "ratio", "check"],
    "cores": ["work", "input", "n_jobs=2", "peak memory", "n_jobs=1", "ratio"],
    "calls": ["work", "input", "time", "peak memory"],
}


def timed(call):
    start = perf_counter()
    result = call()
    return getattr(result, "seconds", perf_counter() - start), result


def measure(key):
    """The best of up to 15 alternating runs. One that takes over 15 s is not repeated."""
    warnings.simplefilter("ignore", UserWarning)
    case = CASES[key]()
    calls = [case.ours] + ([case.rival] if case.rival else [])
    if case.warm_up:
        case.warm_up()
    runs = [timed(case.ours)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 2**30 if sys.platform == "darwin" else 2**20
    runs += [timed(call) for call in calls[1:]]
    best, start = [seconds for seconds, _ in runs], perf_counter()
    for _ in range(15):
        best = [
            old if old > 15 else min(old, timed(call)[0])
            for old, call in zip(best, calls, strict=True)
        ]
        if perf_counter() - start > 1.5:
            break
    row = [*key[1:], show(best[0]), f"{peak:.2f} GB"]
    if case.rival:
        ratio = best[1] / best[0]
        comparison = [show(best[1]), f"{ratio:.{0 if ratio >= 10 else 1 if ratio >= 2 else 2}f}x"]
        remark = case.remark(*(result for _, result in runs)) if case.remark else ""
        row += [case.rival_name, *comparison, remark] if key[0] == "rivals" else comparison
    return row


def show(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def in_new_process(module, *arguments, **environment):
    command = [sys.executable, "-m", module, *arguments]
    output = subprocess.check_output(command, env=os.environ | environment, text=True)
    print(output, end="", flush=True)
    return json.loads(output)


def startup_rows():
    def figure(*arguments, **environment):
        return in_new_process("benchmarks.speed.startup", *arguments, **environment)

    yield "`import skcompo`, beyond its dependencies", figure("import_time")
    with tempfile.TemporaryDirectory() as cache:
        for state in "empty", "filled":
            seconds = figure("main_command", NUMBA_CACHE_DIR=cache)
            yield f"`python -m skcompo`, Numba's cache {state}", seconds
    for kind in "max-ent", "count", "capacity":
        with tempfile.TemporaryDirectory() as cache:
            for state in "empty", "filled":
                seconds = figure("first_fit", kind, NUMBA_CACHE_DIR=cache)
                yield f"first {kind} fit in a process, Numba's cache {state}", seconds
    for name in (*densities.FOUR, "lotka_volterra_4.0"):
        yield f"one integral with four moments, as fitted to {name}", figure("kernel_time", name)
    with tempfile.TemporaryDirectory() as cache:
        count = figure("vector_instructions", NUMBA_CACHE_DIR=cache)
        yield "vector multiply-adds in the kernel's assembly", count


def machine():
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    packages = ", ".join(
        f"{name} {version(name)}"
        for name in ("numpy", "scipy", "numba", "scikit-learn", "pyPLNmodels")
    )
    processor = names[0] if names else platform.machine()
    return f"{os.cpu_count()} cores of {processor}; Python {platform.python_version()}, {packages}."


def main(arguments):
    if arguments[:1] == ["--case"]:
        print(json.dumps(measure(tuple(arguments[1:])), ensure_ascii=False))
        return
    rows = {table: [] for table in HEADERS}
    for key in CASES:
        if all(text in " ".join(key) for text in arguments):
            rows[key[0]].append(in_new_process("benchmarks.speed", "--case", *key))
    if not arguments:
        for table, header in HEADERS.items():
            write_table(f"speed_{table}", header, rows[table], machine() * (table == "rivals"))
        write_table("speed_startup", ["what", "measured"], list(startup_rows()))


if __name__ == "__main__":
    main(sys.argv[1:])
