"""Print the tables of the wide benchmark, and draw its chart."""

import argparse
from collections import Counter
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

from benchmarks.timing import duration, print_table
from benchmarks.wide import cells, results
from benchmarks.wide.races import EQUAL, TARGET, Race

SHORT = ("Under the target", "Not settled")
SIZE_NAMES = [*(f"{own:,} rows" for own in cells.SIZES[:-1]), "The largest size"]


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


def profile(race):
    shares = list(race.ours.get("shares", {}).items())[:3]
    return ", ".join(f"{name.removeprefix('solvers.')} {own:.0%}" for name, own in shares)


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
    axes, sizes = figure.subplots(), cells.SIZES
    for j, rows in enumerate(sizes):
        shift = 0.6 * ((j + 0.5) / len(sizes) - 0.5)
        axes.plot([], [], "o", color=f"C{j}", label=SIZE_NAMES[j])
        for own in races:
            if size_of(own.cell) == rows:
                height = names.index(own.cell.who) + shift
                axes.plot(own.ratio, height, own.bound or "o", color=f"C{j}", alpha=0.6)
    axes.axvline(TARGET, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="fastest peer's time over plmx's (a triangle is a bound)")
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    figure.legend(loc="outside right upper")
    figure.savefig(path)


def standing(race):
    if race.bound is None:
        return "No ratio"
    if race.ratio >= TARGET and race.bound != "<":
        return "Faster, but less accurate" if race.is_less_accurate else "At the target"
    return "Under the target" if race.ratio < TARGET and race.bound != ">" else "Not settled"


def size_of(cell):
    """The size that a cell stands for, which some inputs cannot reach."""
    return min(own for own in cells.SIZES if own >= cell.rows or own == cells.SIZES[-1])


def overview(races):
    for who in [*cells.SHAPES, "all"]:
        row = [who]
        for size in cells.SIZES:
            rated = [
                own
                for own in races
                if who in (own.cell.who, "all")
                and size_of(own.cell) == size
                and own.bound is not None
            ]
            counts = Counter(map(standing, rated))
            met, rougher = counts["At the target"], counts["Faster, but less accurate"]
            middle = f", median {median(own.ratio for own in rated):.1f}x" if rated else ""
            row.append(f"{met}{f' (+{rougher})' * bool(rougher)} of {len(rated)}{middle}")
        yield row


def print_cells(name, races):
    heading = ["Work", "Rows", "plmx", "Peer", "Ratio", "Errors", "Standard errors", "Floor"]
    print(f"\n## {name}")
    if name not in SHORT:
        print_table(["Estimator", *heading], map(row, races))
    else:
        print_table(
            ["Estimator", *heading, "Profile"], [(*row(own), profile(own)) for own in races]
        )


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks.wide.report", description=__doc__)
    parser.add_argument("--file", type=Path, default=results.FILE)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    parser.add_argument("--worst", type=int, help="print only this many cells")
    options = parser.parse_args(arguments)
    known = results.read(options.file)
    measured = [own for own in known if own.who in cells.SHAPES and not cells.is_scaling(own)]
    measured.sort(key=lambda own: (own.who, work(own), own.rows))
    races = [Race.of(own, known, options.clock) for own in measured]
    rated = [own for own in races if own.bound is not None]
    if options.worst:
        print_cells("Worst", sorted(rated, key=lambda own: own.ratio)[: options.worst])
        return

    statuses = Counter(own.ours["status"] for own in races)
    print(f"{len(races)} cells:", ", ".join(f"{n} {name}" for name, n in statuses.items()) + ".")
    print(f"\n## Cells at {TARGET}x or more")
    print_table(["Estimator", *SIZE_NAMES], overview(races))
    print("\n## Scaling")
    sizes = [f"{name} at {rows:,}" for name in ("Fit", "Memory") for rows in cells.GROWTH]
    print_table(["Estimator", *sizes[:2], "Growth", *sizes[2:], "Two threads"], scaling(known))
    for name in (*SHORT, "Faster, but less accurate", "At the target", "No ratio"):
        if found := [own for own in races if standing(own) == name]:
            print_cells(name, found)
    print("\n## Not offered")
    missing = [(who, ", ".join(sorted(own))) for who, own in cells.NOT_OFFERED.items()]
    print_table(["Estimator", "Operations and inputs"], missing)
    failures = [
        (own.who, work(own), f"{own.rows:,}", outcome(found))
        for own, found in known.items()
        if found["status"] == "failed"
    ]
    if failures:
        print("\n## Failures")
        print_table(["Estimator or peer", "Work", "Rows", "Outcome"], failures)
    if rated:
        draw(rated, options.file.with_suffix(".png"))


if __name__ == "__main__":
    main()
