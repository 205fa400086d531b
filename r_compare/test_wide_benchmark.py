"""A few cells of the wide benchmark, at a size that takes no time."""

import pytest


def test_cells_and_their_peers_are_equally_accurate(r, tmp_path, capsys):
    from benchmarks.wide import report, results
    from benchmarks.wide.__main__ import main

    path = tmp_path / "wide.jsonl"
    arguments = [
        *("--size", "600", "--limit", "300", "--file", str(path)),
        *("--estimator", "incremental_ols", "gam", "--input", "base", "--interface", "pandas"),
        *("--operation", "fit", "robust", "merge", "--peer", "lm", "bam discrete"),
    ]
    main(arguments)
    found = {(own.who, own.operation): value for own, value in results.read(path).items()}
    assert [own["status"] for own in found.values()] == ["done"] * 10

    # Least squares has one answer, and so has its sandwich.
    for figure in ("error", "se"):
        theirs = found["lm", "robust"][figure]
        assert found["incremental_ols", "robust"][figure] == pytest.approx(theirs, rel=1e-8)
    # With noise of 0.5 and 11 degrees of freedom, the error is near 0.5 sqrt(11 / 600) = 0.07.
    error = found["gam", "fit"]["error"]
    assert 0.03 < error < 0.11
    assert found["gam", "merge"]["error"] == pytest.approx(error, rel=1e-6)
    # The two have different bases.
    assert found["bam discrete", "fit"]["error"] == pytest.approx(error, rel=0.2)

    written = path.read_text()
    main(arguments)
    assert path.read_text() == written
    report.main(["--file", str(path)])
    printed = capsys.readouterr().out
    assert "6 cells: 6 done." in printed
    assert printed.count("no peer does this") == 2
    assert path.with_suffix(".png").exists()


def test_the_fastest_peers_and_the_fastest_accurate_one_go_on_to_the_largest_size(r):
    from benchmarks.wide.cells import Task
    from benchmarks.wide.limits import ruled_out, seconds_for

    cell = Task(10**5, "skewed", "curve", "gam", "fit")
    peers = {
        "mgcv-rust REML": (0.03, 0.2),
        "mgcv-rust fREML": (0.035, 0.2),
        "bam discrete": (0.2, 0.2),
        "bam discrete, larger basis": (0.3, 0.01),
        "mgcv-rust, larger basis": (0.4, 0.01),
    }
    ours = dict.fromkeys(["gam", "online_plm"], (0.01, 0.01))
    known = {
        cell._replace(who=who): {"status": "done", "wall": wall, "error": error, "resident": 1e9}
        for who, (wall, error) in (peers | ours).items()
    }
    large = {who: cell._replace(who=who, rows=10**7) for who in [*peers, "gam"]}
    assert [who for who in peers if not ruled_out(large[who], known, 10)] == [
        "mgcv-rust REML",
        "mgcv-rust fREML",
        "bam discrete, larger basis",
    ]
    for wall, expected in (1, 10), (8, 24), (50, 60):
        known[large["gam"]] = {"status": "done", "wall": wall}
        assert seconds_for(large["mgcv-rust REML"], known, 10) == expected
