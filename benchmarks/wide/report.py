"""Print the tables of the wide benchmark, worst ratios first, and draw its chart."""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.timing import duration, print_table
from benchmarks.wide import cells, results
from benchmarks.wide.races import EQUAL, TARGET, Race


def outcome(found, clock="wall"):
    if found["status"] == "done":
        return duration(found[clock])
    if found["status"] == "over":
        return f"over {found['limit']:g} s"
    return f"{found['status']}: {found['reason']}".replace("|", "/")


def work(cell):
    parts = cell.operation, cell.input, cell.interface
    return ", ".join(own for own in parts if own not in ("base", "pandas"))


def pair(race, name):
    values = [own.get(name) for own in (race.theirs or {}, race.ours)]
    if values == [None, None]:
        return ""
    text = ", ".join("-" if own is None else f"{own:.3g}" for own in values)
    if name == "error" and None not in values and max(values) > EQUAL * min(values):
        text += " (peer worse)" if values[0] > values[1] else " (plmx worse)"
    return text


def row(race):
    ours, peer = race.ours, "not measured" if cells.beside(race.cell) else "no peer does this"
    return (
        race.cell.who,
        work(race.cell),
        f"{race.cell.rows:,}",
        outcome(ours, race.clock),
        f"{race.peer}: {outcome(race.theirs, race.clock)}" if race.peer else peer,
        "" if race.bound is None else f"{race.bound}{race.ratio:,.2f}x",
        pair(race, "error"),
        pair(race, "se"),
        f"{ours['floor']}: {duration(ours['floor_wall'])}" if "floor" in ours else "",
    )


def scaling(known):
    def figure(tasks, name, show):
        found = [known.get(own) for own in tasks]
        if None in found:
            return "not measured"
        stopped = [outcome(own) for own in found if own["status"] != "done"]
        return stopped[0] if stopped else show(*(own[name] for own in found))

    for who, shape in cells.SHAPES.items():
        small, large = (cells.Task(rows, "base", shape, who, "fit") for rows in cells.GROWTH)
        memory = [own._replace(operation="memory") for own in (small, large)]
        serial = large._replace(operation="one_thread")
        yield (
            who,
            *(figure([own], "wall", duration) for own in (small, large)),
            figure([large, small], "wall", lambda a, b: f"{a / b:.1f}x"),
            *(figure([own], "beyond_input", lambda a: f"{a / 1e6:.1f} MB") for own in memory),
            figure([serial, large], "wall", lambda a, b: f"{a / b:.2f}x"),
        )


def draw(races, path):
    figure, names = Figure((9, 5), layout="constrained"), list(cells.SHAPES)
    axes, sizes = figure.subplots(), sorted({own.cell.rows for own in races})
    for j, rows in enumerate(sizes):
        shift = 0.6 * ((j + 0.5) / len(sizes) - 0.5)
        axes.plot([], [], "o", color=f"C{j}", label=f"{rows:,} rows")
        for own in races:
            if own.cell.rows == rows:
                height = names.index(own.cell.who) + shift
                axes.plot(own.ratio, height, own.bound or "o", color=f"C{j}", alpha=0.6)
    axes.axvline(TARGET, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="fastest peer's time over plmx's (a triangle is a bound)")
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    figure.legend(loc="outside right upper")
    figure.savefig(path)


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks.wide.report", description=__doc__)
    parser.add_argument("--file", type=Path, default=results.FILE)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    parser.add_argument("--worst", type=int, help="print only this many cells, in one table")
    options = parser.parse_args(arguments)
    known = results.read(options.file)
    measured = [own for own in known if own.who in cells.SHAPES and cells.axis(own) != "scaling"]
    races = [Race.of(own, known, options.clock) for own in measured]
    rated = sorted((own for own in races if own.bound is not None), key=lambda own: own.ratio)
    ordered = rated + [own for own in races if own.bound is None]

    under = Counter(own.bound == ">" for own in rated if own.ratio < TARGET)
    statuses = Counter(own.ours["status"] for own in races)
    print(f"{len(races)} cells:", ", ".join(f"{n} {name}" for name, n in statuses.items()) + ".")
    print(
        f"Of {len(rated)} with a ratio by {options.clock} time, {under[False]} are under {TARGET}x,"
        f" and {under[True]} more have a lower bound under it. In a pair, the peer comes first."
    )
    heading = ["Work", "Rows", "plmx", "Peer", "Ratio", "Errors", "Standard errors", "Floor"]
    tables = defaultdict(list)
    for own in ordered[: options.worst]:
        tables["worst" if options.worst else cells.axis(own.cell)].append(row(own))
    for name, rows in sorted(tables.items()):
        print(f"\n### {name.title()}")
        print_table(["Estimator", *heading], rows)

    print("\n### Scaling")
    sizes = [f"{name} at {rows:,}" for name in ("Fit", "Memory") for rows in cells.GROWTH]
    print_table(["Estimator", *sizes[:2], "Growth", *sizes[2:], "Two threads"], scaling(known))
    print("\n### Not offered")
    missing = [(who, ", ".join(sorted(own))) for who, own in cells.NOT_OFFERED.items()]
    print_table(["Estimator", "Operations and inputs"], missing)
    failures = [
        (own.who, work(own), f"{own.rows:,}", outcome(found))
        for own, found in known.items()
        if found["status"] == "failed"
    ]
    if failures:
        print("\n### Failures")
        print_table(["Estimator or peer", "Work", "Rows", "Outcome"], failures)
    if rated:
        draw(rated, options.file.with_suffix(".png"))


if __name__ == "__main__":
    main()
