"""Times plmx and a peer side by side."""

import os
import platform
import time
from pathlib import Path


def best_time(function, budget=3.0, least=3):
    """The shortest of several runs, and the function's result."""
    times, start = [], time.perf_counter()
    while len(times) < least or (time.perf_counter() - start < budget and len(times) < 200):
        before = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - before)
    return min(times), result


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def print_machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    print(f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores")


def print_table(heading, rows):
    """Print a Markdown table, each row as soon as it is measured."""
    print("\n| " + " | ".join(heading) + " |\n|" + "---|" * len(heading))
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
