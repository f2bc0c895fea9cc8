"""What the report says of bands, assumptions, mocks and evidence."""

import getdist
import numpy as np
import pytest

from barelens.cli.main import main
from barelens.report.findings import find_all
from barelens.report.tables import evidence_table
from report_helpers import run, table


@pytest.fixture(scope="module")
def folder(grid_chain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    assert main(["report", str(grid_chain), "-o", str(folder)]) == 0
    return folder


def matrix(rows, names):
    return np.array([[float(row[name]) for name in names] for row in rows])


def test_the_bands_are_written_with_their_covariance_and_windows(folder):
    bands, cells = table(folder, "bands"), [row["cell"] for row in table(folder, "power")]
    mean, sigma = matrix(bands, ["mean", "sigma"]).T
    covariance = matrix(table(folder, "bands_covariance"), [row["cell"] for row in bands])
    windows = matrix(table(folder, "bands_windows"), cells)
    assert len(bands) > 1
    assert np.abs((mean - 1.4) / sigma).max() < 0.3
    assert covariance.diagonal() == pytest.approx(sigma**2, rel=1e-5)
    assert windows.sum(axis=1) == pytest.approx(1, abs=1e-4)


def test_getdist_finds_the_bands_in_the_chain(folder):
    samples = getdist.loadMCSamples(str(folder / "getdist" / "chain"), no_cache=True)
    mean, sigma = matrix(table(folder, "bands"), ["mean", "sigma"])[0]
    assert samples.mean("bands--power_0") == pytest.approx(mean, abs=0.2 * sigma)
    assert samples.std("bands--power_0") == pytest.approx(sigma, rel=0.15)
    assert samples.ranges.getLower("amplitudes--r_z1") == 0.1


def test_the_assumptions_are_stated(folder):
    assumed = {row["topic"]: row["assumed"] for row in table(folder, "assumptions")}
    assert assumed["fiducial"].startswith("Ωm 0.255, σ8 0.794")
    assert assumed["non-linear model"].startswith("halofit")
    assert "NLA" in assumed["alignments"]
    assert assumed["cuts"] == "none"
    assert assumed["ruler"].startswith("none")


def test_a_mock_stands_beside_compressed_amplitudes_and_a_limit_is_flagged(work, grid_chain):
    """The data have 1.4 times the power, and the values file allows 1.3."""
    options = "survey.data_file=mock.fits autoemcee.effective_samples=400 cells.power_groups=1"
    values = ["amplitudes.power_1=0 1 1.3", "amplitudes.a_g=1"]
    values += [f"amplitudes.distance_{i}=1" for i in (1, 2, 3)]
    chain = run(work, "taylor", *options.split(), "-v", *values)
    both = find_all([grid_chain, chain])
    found, name = both[1].value, "amplitudes--power_1"
    assert {p.name: p.piled_at for p in found.parameters if p.piled_at} == {name: "upper"}
    assert found.mock_parameters[name].mean == pytest.approx(1, abs=0.005)

    (row,) = evidence_table(both).rows
    factor = both[0].value.chain.ln_evidence[0] - found.chain.ln_evidence[0]
    assert float(row["ln Bayes factor"].split()[0]) == pytest.approx(factor, abs=0.01)
    assert factor > 5
