import re

import numpy as np
import pytest

from barelens.cli.main import main
from barelens.report import page, sections
from barelens.report.findings import find_all
from barelens.report.style import save
from report_helpers import table


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def stamps(monkeypatch):
    """The text written across each figure that is saved."""
    found = {}

    def spy(figure, stem):
        found[stem.name] = " ".join(text.get_text() for text in figure.texts)
        save(figure, stem)

    monkeypatch.setattr(page, "save", spy)
    return found


def test_report_of_a_reconstruction(grid_chain, tmp_path, capsys, stamps):
    folder, label = tmp_path / "my report", r"=<i>$\oops$"
    assert main(["report", str(grid_chain), "-o", str(folder), "--labels", label]) == 0
    printed, html = capsys.readouterr().out, (folder / "index.html").read_text(encoding="utf-8")
    assert printed.splitlines()[-1] == str(folder / "index.html")
    assert "A_I (physical)" in printed
    assert "SIMULATED" in printed
    assert "NOT CONVERGED" not in printed + html

    assert {
        "bands",
        "data",
        "distance",
        "expansion",
        "power_map_planck",
        "windows",
        "corner",
    } < set(stamps)
    assert all("SIMULATED" in text for text in stamps.values())
    assert {str(name) for name in contents(folder)} == set(page.report_files(folder))
    assert len(re.findall('src="data:image/png', html)) == html.count("src=") == len(stamps)
    assert re.findall("<h2.*>(.*)</h2>", html)[0] == "Bands"
    for tag in "i", "b", "script":
        assert f"<{tag}>" not in html
        assert f"&lt;{tag}&gt;" in html

    power = table(folder, "power")
    assert {row["chain"] for row in power} == {f"'{label}"}
    assert len(power) == len(table(folder, "windows")) == 6
    assert all(float(row["lower_68"]) < 1.4 < float(row["upper_68"]) for row in power)
    overall = {r["model"]: r for r in table(folder, "departures") if r["kind"] == "overall"}
    assert float(overall["the fiducial"]["sigma"]) > 5
    last = table(folder, "distance")[-1]
    assert float(last["median"]) == pytest.approx(float(last["fiducial"]), rel=0.01)


def test_unconverged_chains_are_marked_everywhere(
    residual_chain, ratio_chain, tmp_path, capsys, stamps
):
    assert main(["report", str(residual_chain), str(ratio_chain), "-o", str(tmp_path)]) == 0
    printed, html = capsys.readouterr().out, (tmp_path / "index.html").read_text(encoding="utf-8")
    for text in printed, html:
        assert text.count("NOT CONVERGED, as") == text.count("provisional, do not quote") == 2
    assert all("NOT CONVERGED" in text for text in stamps.values())
    for path in (tmp_path / "tables").iterdir():
        assert {row["converged"] for row in table(tmp_path, path.stem)} == {"False"}
    # Residual cells scale the fitted model, so they give no r(z) and no ratio to Planck.
    assert {"power_residuals", "ratios_2"} < set(stamps)
    assert not {"distance", "power_map_planck_1"} & set(stamps)
    assert {row["model"] for row in table(tmp_path, "departures")} == {"the fitted model"}
    optimised = [row for row in table(tmp_path, "parameters") if row["chain"] == "ratio_cosmology"]
    assert {row["median"] for row in optimised} == {""}


def test_moved_data_leave_what_the_chain_holds(grid_chain, grid, tmp_path):
    copy = tmp_path / "chain.txt"
    copy.write_text(grid_chain.read_text("utf-8").replace("mock.fits", "gone.fits"), "utf-8")
    (item,) = find_all([copy])
    assert item.value.fit is item.value.reconstruction is None
    assert np.array_equal(item.value.parameters[0].quantiles, grid.value.parameters[0].quantiles)
    html = page.write_report([item], tmp_path / "report").read_text(encoding="utf-8")
    assert re.search("Only what the chain itself holds.*gone.fits", html)
    assert "figures/corner.pdf" in html


def test_rerun_keeps_the_old_report_and_other_files(grid, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "SECTIONS", {"Corner plots": sections.SECTIONS["Corner plots"]})
    page.write_report([grid], tmp_path)
    first = contents(tmp_path)
    (tmp_path / "figures" / "mine.png").write_text("mine")
    before = contents(tmp_path)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(page, "write_csv", interrupt)
        with pytest.raises(KeyboardInterrupt):
            page.write_report([grid], tmp_path)
    assert contents(tmp_path) == before

    monkeypatch.setattr(page, "SECTIONS", {})
    for _ in range(2):
        page.write_report([grid], tmp_path)
    assert contents(tmp_path / "previous" / "1") == first
    assert (tmp_path / "previous" / "2" / "index.html").exists()
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["mine.png"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("absent.txt -o out", "no such chain"),
        ("notes.txt -o out", "not the text chain"),
        ("a.txt b.txt -o out --labels one", "1 labels for 2 chains"),
        ("a.txt a.txt -o out", "two chains have the label"),
        ("a b c d e f g h i -o out", "at most 8"),
        ("a.txt -o notes.txt", "is a file"),
        ("a.txt -o .", "not a barelens report"),
    ],
)
def test_bad_input(line, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in "notes.txt", "index.html":
        (tmp_path / name).write_text("mine")
    assert main(["report", *line.split()]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert set(contents(tmp_path).values()) == {b"mine"}
