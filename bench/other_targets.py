"""The targets that are not against Go. Each is a ratio of two figures from the same rounds."""

import csv
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

# For each "workload/workers/runtime", and each "experiment/variant" of weft-compare, the figure
# of each round.
Figures = dict[str, list[float]]

SWITCH_CASES = r"^(switch|ring)/(weft|boost|asm)|^spawn/|^yield-depth/\w+/1$"


@dataclass
class Target:
    what: str
    numerator: str
    denominator: str
    bound: float
    is_ceiling: bool = False
    less: str | None = None  # taken off the numerator

    def ratios(self, figures: Figures) -> list[float]:
        above = figures.get(self.numerator, [])
        if self.less is not None:
            above = [whole - part for whole, part in zip(above, figures.get(self.less, []))]
        return [top / bottom for top, bottom in zip(above, figures.get(self.denominator, []))]

    def verdict(self, ratios: list[float]) -> str:
        met = median(ratios) <= self.bound if self.is_ceiling else median(ratios) >= self.bound
        side = "at most" if self.is_ceiling else "at least"
        return f"{side} {self.bound:g} {'met' if met else 'MISSED'}"


TARGETS = [
    Target("echo ÷ bare epoll, 1 worker", "echo/1/default", "echo/1/epoll", 1.05, True),
    Target("echo ÷ bare epoll, 2 workers", "echo/2/default", "echo/2/epoll", 1.05, True),
    Target("consumers, 1 worker ÷ 2", "consumers/1/default", "consumers/2/default", 1.9),
    Target("the same, Migrating", "consumers/1/Migrating", "consumers/2/Migrating", 1.9),
    Target("Cancelled ÷ a bare throw", "cancel_throwing/1/default", "bare_throw/1/default", 1.5,
           True, less="cancel/1/default"),
    Target("Boost.Context ÷ weft's assembly", "switch/boost", "switch/asm", 1),
    Target("the same, without float modes", "switch/boost", "switch/asm-bare", 1.7),
    Target("Boost.Context ÷ RawFiber", "switch/boost", "switch/weft", 1),
    Target("the same, without float modes", "switch/boost", "switch/weft-bare", 1.7),
    Target("Boost.Context ÷ RawFiber, ring of 100", "ring/boost", "ring/weft", 2),
    Target("Task ÷ fiber, yield", "yield-depth/task", "yield-depth/fiber", 1, True),
    Target("Task ÷ fiber, spawn and await", "spawn/task", "spawn/fiber", 1, True),
]


def time_switches(program: Path, rounds: int) -> Figures:
    figures: Figures = defaultdict(list)
    for _ in range(rounds):
        table = subprocess.run([str(program), "--filter", SWITCH_CASES, "--csv", "-"],
                               check=True, capture_output=True, text=True).stdout
        for row in csv.DictReader(table.splitlines()):
            figures[f"{row['experiment']}/{row['variant']}"].append(float(row["median"]))
    return figures
