"""Collects the samples of one row, and lays them out."""

import statistics
import time
from collections import defaultdict
from contextlib import contextmanager

from benchmarks import processes


class Figures:
    def __init__(self):
        self._samples = defaultdict(list)

    def add(self, name, value, unit=""):
        self._samples[name, unit].append(value)

    def add_time(self, name, seconds):
        self.add(name, 1000 * seconds, "ms")

    @contextmanager
    def timed(self, name):
        began = time.monotonic()
        yield
        self.add_time(name, time.monotonic() - began)

    @contextmanager
    def growth(self, name, pid):
        """The most that a process's resident size rises by."""
        processes.peak_megabytes(pid)
        before = processes.peak_megabytes(pid)
        yield
        self.add(f"{name}: memory", processes.peak_megabytes(pid) - before, "MB")

    def table(self):
        lines = ["| Figure | Median | Least | Most | Samples |", "|---|--:|--:|--:|--:|"]
        for (name, unit), samples in self._samples.items():
            values = (statistics.median(samples), min(samples), max(samples))
            cells = [f"{_rounded(value)} {unit}".strip() for value in values]
            lines.append(f"| {name} | {' | '.join(cells)} | {len(samples)} |")
        return "\n".join(lines)


def _rounded(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
