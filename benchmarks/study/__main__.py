"""Runs the study, or a part: `python -m benchmarks.study gam modal_plm --design clusters`."""

import argparse
from contextlib import closing
from dataclasses import replace
from itertools import groupby

from joblib import cpu_count

from benchmarks.study.catalogue import tables
from benchmarks.study.report import report
from benchmarks.study.sampling import results
from plmx import registry


def main(arguments=None):
    every = tables()
    estimators = list(dict.fromkeys(table.estimator for table in every))
    designs = sorted({cell.design for table in every for cell in table.cells})
    parser = argparse.ArgumentParser("python -m benchmarks.study", description=__doc__)
    parser.add_argument("estimators", nargs="*", help=f"any of {', '.join(estimators)}")
    parser.add_argument("--design", action="append", choices=designs, help="may be repeated")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the replicates")
    parser.add_argument("--processes", type=int, default=cpu_count(), help="one a core by default")
    options = parser.parse_args(arguments)
    if unknown := set(options.estimators) - set(estimators):
        parser.error(f"{min(unknown)} is not one of {', '.join(estimators)}")
    places = [
        (number, position)
        for number, table in enumerate(every)
        for position, cell in enumerate(table.cells)
        if table.estimator in (options.estimators or estimators)
        and cell.design in (options.design or designs)
    ]
    n_misses, last = 0, None
    with closing(results(places, options.scale, options.processes)) as found:
        for number, own in groupby(places, lambda place: place[0]):
            table = every[number]
            if table.estimator != last:
                print(f"\n## {type(registry.create(table.estimator)).__name__}")
            last, cells = table.estimator, [table.cells[position] for _, position in own]
            n_misses += report(replace(table, cells=cells), [next(found) for _ in cells])
    print(f"\nFigures that miss their targets, in bold: {n_misses}")


if __name__ == "__main__":
    main()
