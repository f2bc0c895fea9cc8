"""Chains that earlier versions wrote open whole, with the meaning that they had."""

import pytest

from barelens import Reconstruction
from barelens.chains.chain import read_chain
from barelens.model.analysis import Analysis
from barelens.report.fit import ratio_fit, release_fit, survey_fit
from barelens.report.parameters import parameters_of
from helpers import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*is not converged")


@pytest.fixture(params=[1, 2])
def stored(request, monkeypatch, public_data):
    public_data("kids1000_xipm.fits")
    monkeypatch.chdir(ROOT / "tests" / "stored" / str(request.param))
    return request.param


def fit_of(name):
    chain = read_chain(f"{name}.txt")
    if name in ("ratio", "from_release"):
        return (
            ratio_fit(chain, parameters_of(chain))[0]
            if name == "ratio"
            else release_fit(chain, parameters_of(chain))
        )
    analysis = Analysis.of_chain(chain)
    analysis.confirm(chain)
    return survey_fit(analysis, chain, parameters_of(chain))


# What version 0.2.0 reported of its own files. Each fit also checks the chain's own likelihood.
@pytest.mark.parametrize(
    ("name", "chi2"),
    [
        ("adaptive", 188.16),
        ("grid", 186.76),
        ("combined", 577.85),
        ("residuals", 186.45),
        ("from_release", 19.55),
        ("ratio", 0.02),
        ("direct", 389.20),
    ],
)
def test_the_best_fit_is_the_same(stored, name, chi2):
    # The DECADE fit of 0.1.0 has NLA, and its release was another.
    own = stored == 1 and name in ("direct", "from_release")
    chain = read_chain(f"{name}.txt")
    likelihood = (chain.columns["post"] - chain.columns["prior"])[chain.best]
    assert fit_of(name).chi2 == (
        pytest.approx(-2 * likelihood, abs=4) if own else pytest.approx(chi2, abs=0.1)
    )


@pytest.mark.parametrize(
    ("name", "cell", "mean", "sigma"),
    [("adaptive", 25, 1.002, 0.053), ("grid", 25, 1.097, 0.100), ("combined", 3, 0.972, 0.066)],
)
def test_the_cells_are_the_same(stored, name, cell, mean, sigma):
    result = Reconstruction.load(f"{name}.txt")
    draws = result.power_cells.reshape(len(result.power_cells), -1)[:, cell]
    assert (draws.mean(), draws.std()) == pytest.approx((mean, sigma), abs=0.1 * sigma)
    assert (result.analysis.fiducial.omega_m, result.ruler) == (0.255, "")
