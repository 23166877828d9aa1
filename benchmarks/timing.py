"""What the benchmarks share: the data folder, clocks, memory and the table that they print."""

import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def data_folder() -> Path:
    folder = os.environ.get("CAPMETRICS_TEST_DATA")
    if not folder:
        sys.exit("Set CAPMETRICS_TEST_DATA to the folder of public test data.")
    return Path(folder)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(seconds(work) for _ in range(repeats))


def peak_megabytes() -> float:
    """Return the most memory that this process has held."""
    status = Path("/proc/self/status")
    if status.exists():
        # On Linux the figure of getrusage starts at the parent's.
        return next(int(line.split()[1]) for line in status.read_text().splitlines() if line.startswith("VmHWM")) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a process that has nothing cached in memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_header(peer: str, ours: str = "Ours") -> None:
    print(f"| Case | {peer} | {ours} | Ratio |\n|---|---:|---:|---:|")


def print_row(case: str, theirs: float, ours: float) -> None:
    def show(value: float) -> str:
        return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"

    ratio = theirs / ours
    print(f"| {case} | {show(theirs)} | {show(ours)} | {ratio:.{0 if ratio >= 20 else 1}f}× |", flush=True)
