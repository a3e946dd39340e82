"""Processor time and peak memory of the readers on large inputs, each in a fresh process.

Run: python benchmarks/large_table.py [--rows 10000000]
"""

import argparse
import multiprocessing
import platform
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import fccma2b_env

N_ARMS = 5_000
N_SITES = 100
ROWS_AT_ONCE = 100_000


def write_log(path: Path, n_rows: int) -> None:
    """A log with a 0/1 outcome, and a score that hardly ever repeats, the worst case for memory."""
    rng = np.random.default_rng(0)
    with path.open("w", encoding="utf-8") as log:
        log.write("event,site,item,click,score\n")
        for start in range(0, n_rows, ROWS_AT_ONCE):
            size = min(ROWS_AT_ONCE, n_rows - start)
            sites, items = (rng.integers(n, size=size).tolist() for n in (N_SITES, N_ARMS))
            rows = enumerate(zip(sites, items, rng.random(size).tolist(), strict=True), start)
            log.writelines(
                f"{event},site {site},item {item},{score < 0.1:d},{score:.9f}\n"
                for event, (site, item, score) in rows
            )


def read_log(path: Path, outcome: str) -> float:
    start = time.process_time()
    fccma2b_env.from_table(path, arm="item", agent="site", outcome=outcome)
    return time.process_time() - start


def read_complete_graph(n_nodes: int) -> float:
    import networkx as nx

    graph = nx.complete_graph(n_nodes)
    rng = np.random.default_rng(0)
    nx.set_edge_attributes(graph, {link: rng.uniform(1, 2) for link in graph.edges}, "length")
    start = time.process_time()
    fccma2b_env.from_network(graph, source=0, target=1)
    return time.process_time() - start


def with_peak(job: Callable[..., float], *arguments: Any) -> tuple[float, float]:
    """A job's seconds, and the peak resident megabytes of the whole process."""
    seconds = job(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(job: Callable[..., float], *arguments: Any) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(with_peak, job, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="rows in the log")
    n_rows = parser.parse_args().rows
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    with tempfile.TemporaryDirectory() as folder:
        write_log(path := Path(folder, "log.csv"), n_rows)
        for outcome in ("click", "score"):
            seconds, peak = measure(read_log, path, outcome)
            print(f"{n_rows:,} rows, outcome {outcome}: {seconds:.1f} s, {peak:.0f} MB")
    seconds, peak = measure(read_complete_graph, 300)
    print(f"20 paths in a complete graph of 300 nodes: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
