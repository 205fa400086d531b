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
