"""Runs the study, or a part: `python -m benchmarks.study gam modal_plm --design clusters`."""

import argparse
from dataclasses import replace

from threadpoolctl import threadpool_limits

from benchmarks.study.catalogue import tables
from benchmarks.study.report import report


def main(arguments=None):
    every = tables()
    estimators = list(dict.fromkeys(table.estimator for table in every))
    designs = sorted({cell.design for table in every for cell in table.cells})
    parser = argparse.ArgumentParser("python -m benchmarks.study", description=__doc__)
    parser.add_argument("estimators", nargs="*", help=f"any of {', '.join(estimators)}")
    parser.add_argument("--design", action="append", choices=designs, help="may be repeated")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the replicates")
    options = parser.parse_args(arguments)
    if unknown := set(options.estimators) - set(estimators):
        parser.error(f"{min(unknown)} is not one of {', '.join(estimators)}")
    n_misses = 0
    for table in every:
        cells = [own for own in table.cells if own.design in (options.design or designs)]
        if cells and table.estimator in (options.estimators or estimators):
            counts = [max(round(options.scale * own.n_replicates), 2) for own in cells]
            results = [
                [cell.replicate(index) for index in range(count)]
                for cell, count in zip(cells, counts, strict=True)
            ]
            n_misses += report(replace(table, cells=cells), results)
    print(f"\nFigures that miss their targets, in bold: {n_misses}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
