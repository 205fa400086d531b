"""Time cells and their peers, and append the results to a file. Tasks already there are skipped.

`python -m benchmarks.wide.report` prints the tables.
"""

import argparse
from pathlib import Path

from benchmarks.wide import cells, child, results, runner
from benchmarks.wide.inputs import INPUTS
from benchmarks.wide.report import outcome


def parser():
    found = argparse.ArgumentParser("python -m benchmarks.wide", description=__doc__)
    for name, choices in {
        "estimator": list(cells.SHAPES),
        "operation": cells.OPERATIONS + cells.SCALING,
        "input": INPUTS,
        "interface": cells.INTERFACES,
        "peer": list(cells.PEERS),
    }.items():
        found.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    sizes = [*cells.SIZES, cells.GROWTH[0]]
    found.add_argument("--size", nargs="+", type=lambda own: int(float(own)), default=sizes)
    found.add_argument("--no-peers", dest="peer", action="store_const", const=[])
    found.add_argument("--again", action="store_true", help="measure what the file already has")
    found.add_argument("--profile", action="store_true", help="profile the one selected cell")
    found.add_argument("--limit", type=float, default=10, help="seconds for a call (10)")
    found.add_argument("--file", type=Path, default=results.FILE)
    return found


def main(arguments=None):
    options = parser().parse_args(arguments)
    chosen = [
        own
        for own in cells.cells(options.size)
        if own.offered
        and own.who in options.estimator
        and own.operation in options.operation
        and own.input in options.input
        and own.interface in options.interface
    ]
    if not chosen:
        parser().error("No such cell is offered. Only `fit` has inputs other than `base`.")
    if options.profile:
        if len(chosen) > 1:
            parser().error(f"--profile takes one cell, and these are {len(chosen)}.")
        child.profile(chosen[0])
        return
    theirs = {own for cell in chosen for own in cells.beside(cell) if own.who in options.peer}
    known = results.read(options.file)
    tasks = [own for own in {*chosen, *theirs} if options.again or own not in known]
    for task, found in runner.run(tasks, known, options.limit):
        results.append(options.file, task, found)
        print(*task, "->", outcome(found), flush=True)


if __name__ == "__main__":
    main()
