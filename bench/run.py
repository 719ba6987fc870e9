"""Times weft's workloads beside its peers', and prints each ratio next to its target.

Each round runs every runtime once, one after another, so that a ratio compares runs made under
the same conditions. Cells give the median of the rounds, then the lowest and the highest.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from other_targets import TARGETS, Figures, time_switches

HERE = Path(__file__).parent
KINDS = ["default", "Migrating"]
NATIVE_PEERS = {"Boost.Fiber": "boost-fiber-workloads", "oneTBB": "tbb-workloads",
                "epoll": "epoll-workloads"}
COLUMNS = {"workload": 9, "workers": 7, "fibers": 9, "weft": 21, "Go": 7, "× Go": 19, "target": 13,
           "Boost.Fiber": 11, "oneTBB": 6, "epoll": 7}


@dataclass
class Runtime:
    program: Path
    workloads: list[str]
    options: tuple[str, ...] = ()

    def measure(self, workload: str, workers: int) -> float:
        command = [str(self.program), workload, str(workers), *self.options]
        return float(subprocess.check_output(command, timeout=300))


def read_targets() -> dict[str, list[str]]:
    rows = (line.split() for line in (HERE / "targets.txt").read_text("utf-8").splitlines())
    return {row[0]: row[1:] for row in rows if row and row[0] != "#"}


def native_runtime(program: Path, *options: str) -> Runtime:
    return Runtime(program, subprocess.check_output([program, "--list"], text=True).split(),
                   options)


def go_is_usable() -> bool:
    version = subprocess.check_output(["go", "version"], text=True) if shutil.which("go") else ""
    minor = re.search(r"go1\.(\d+)", version)
    return minor is not None and int(minor[1]) >= 25


def find_runtimes(directory: Path, peers: str) -> dict[str, Runtime]:
    weft = directory / "weft-workloads"
    runtimes = {"default": native_runtime(weft), "Migrating": native_runtime(weft, "migrating")}
    if peers != "none" and go_is_usable():
        program = directory / "go-workloads"
        sources = [str(source) for source in sorted(HERE.glob("*.go"))]
        subprocess.check_call(["go", "build", "-o", str(program), *sources],
                              env={**os.environ, "CGO_ENABLED": "0"})
        runtimes["Go"] = Runtime(program, list(read_targets()))
    elif peers != "none":
        print("Skipping Go and the ratios, which need Go 1.25 or later on PATH")
    for name, file in NATIVE_PEERS.items() if peers == "all" else ():
        if (directory / file).exists():
            runtimes[name] = native_runtime(directory / file)
        else:
            print(f"Skipping {name}, which is not installed")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if "Boost.Fiber" in runtimes and memory < 16 << 30:
        print("Skipping fib on Boost.Fiber, which takes over 6 GB")
        runtimes["Boost.Fiber"].workloads.remove("fib")
    return runtimes


def number(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def with_spread(values: list[float]) -> str:
    return f"{number(median(values))} ({number(min(values))}-{number(max(values))})"


def verdict(target: str, kind: str, figures: list[float], ratios: list[float]) -> str:
    if target.endswith("B"):
        return f"{target} {'met' if median(figures) <= float(target[:-1]) else 'MISSED'}"
    if target.endswith("†"):
        target = target[:-1] if kind == "Migrating" else "1"
    elif kind == "Migrating" or not target:
        return ""
    if not ratios:
        return target
    return f"{target} {'met' if median(ratios) >= float(target) else 'MISSED'}"


def print_row(cells: dict[str, str]) -> None:
    padded = (cells.get(column, "").ljust(width) for column, width in COLUMNS.items())
    print("|", " | ".join(padded), "|", flush=True)


def compare(runtimes: dict[str, Runtime], workload: str, workers: int, rounds: int) -> Figures:
    figures: Figures = {
        name: [] for name, runtime in runtimes.items() if workload in runtime.workloads}
    for _ in range(rounds):
        for name, values in figures.items():
            values.append(runtimes[name].measure(workload, workers))

    target = dict(enumerate(read_targets().get(workload, []), start=1)).get(workers, "")
    for kind in KINDS:
        ratios = [go / weft for go, weft in zip(figures.get("Go", []), figures[kind])]
        print_row({name: number(median(values)) for name, values in figures.items()} | {
            "workload": workload,
            "workers": str(workers),
            "fibers": kind,
            "weft": with_spread(figures[kind]),
            "× Go": with_spread(ratios) if ratios else "",
            "target": verdict(target, kind, figures[kind], ratios),
        })
    return {f"{workload}/{workers}/{name}": values for name, values in figures.items()}


def print_other_targets(figures: Figures) -> None:
    print()
    for target in TARGETS:
        if ratios := target.ratios(figures):
            print(f"{target.what:38} {with_spread(ratios):21} {target.verdict(ratios)}")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the built programs are")
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for workloads")
    parser.add_argument("--runs", type=positive, default=5, help="rounds for each cell")
    parser.add_argument("--workers", type=positive, nargs="+", default=[1, 2])
    parser.add_argument("--peers", choices=["all", "go", "none"], default="all")
    arguments = parser.parse_args()

    runtimes = find_runtimes(arguments.directory.resolve(), arguments.peers)
    known = runtimes["default"].workloads
    in_order = dict.fromkeys([name for name in read_targets() if name in known] + known)
    chosen = [name for name in in_order if re.search(arguments.filter, name)]
    with_switches = re.search(arguments.filter, "switches") is not None
    if not chosen and not with_switches:
        sys.exit(f"No workload matches {arguments.filter!r}. There are: "
                 f"{', '.join(in_order)}, switches")

    print("Nanoseconds for each operation (parked: bytes for each fiber;",
          "-p50 and -p99: percentiles of latency; trickle: CPU time),",
          f"as median (lowest-highest) of {arguments.runs}\n")
    print_row({column: column for column in COLUMNS})
    print_row({column: "-" * width for column, width in COLUMNS.items()})
    figures: Figures = {}
    for workload in chosen:
        for workers in arguments.workers:
            figures |= compare(runtimes, workload, workers, arguments.runs)
    if with_switches and (program := arguments.directory / "weft-compare").exists():
        figures |= time_switches(program, arguments.runs)
    print_other_targets(figures)


if __name__ == "__main__":
    main()
