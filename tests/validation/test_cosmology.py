"""Whole chains of direct.ini, from_release.ini and residuals.ini. Each test prints its figures."""

import numpy as np
import pytest

from barelens import Reconstruction
from barelens.framework.launch import load_pipeline, run_pipeline
from helpers import TAYLOR_LCDM, analysis_of, barelens, lensing_amplitude, moments

pytestmark = pytest.mark.validation

LONG = {"runtime.seed": 1, "autoemcee.effective_samples": 4000}


def summary(chain):
    """Return the means and widths of σ8 (Ωm/0.27)^0.46, Ωm and A_I."""
    assert chain.convergence.converged
    columns = (
        lensing_amplitude(chain, 0.27, 0.46),
        chain.values("cosmological_parameters", "omega_m"),
        chain.values("intrinsic_alignment_parameters", "a"),
    )
    return np.transpose([moments(chain, column) for column in columns])


def release_of(survey):
    barelens(f"release {survey.get('survey.name') or survey['survey.data_file']} -o release.npz")
    return {"release.file": "release.npz"}


@pytest.mark.parametrize(
    ("mock", "values"),
    [
        ("", {}),
        ("omega_m=0.42 sigma_8=0.72 h0=0.69 alignment=1", {}),
        ("omega_m=0.3 w=-0.7 alignment=0.5", {"cosmological_parameters.w": "-1.5 -1 -0.4"}),
    ],
    ids=["cfhtlens", "far", "w"],
)
def test_a_release_gives_the_direct_posterior(work, public_data, mock, values):
    if mock:
        barelens(f"simulate -o mock.fits --area 1000 --cosmology base=taylor {mock}")
        survey = {"survey.data_file": "mock.fits"}
    else:
        public_data("cfhtlens_heymans13.fits")
        survey = {"survey.name": "cfhtlens"}
    mean, width = summary(run_pipeline("direct", "direct.txt", LONG | TAYLOR_LCDM | survey, values))
    second = summary(
        run_pipeline("from_release", "second.txt", LONG | TAYLOR_LCDM | release_of(survey), values)
    )
    print("RESULT", mean, width, "shift", (second[0] - mean) / width, "width", second[1] / width)
    assert (np.abs(second[0] - mean) < 0.2 * width).all()
    assert second[1] == pytest.approx(width, rel=0.15)
    if not mock:
        assert mean[0] == pytest.approx(0.774, abs=0.02)
        assert width[0] == pytest.approx(0.04, abs=0.01)


@pytest.mark.parametrize("name", ["cfhtlens", "decade_ngc", "stage4"])
def test_the_table_matches_camb_over_the_posterior(work, public_data, name):
    public_data("cfhtlens_heymans13.fits")
    chain = run_pipeline("direct", "direct.txt", {"survey.name": name, "runtime.seed": 1})
    table = load_pipeline("direct", {"survey.name": name})
    exact = load_pipeline("direct", {"survey.name": name, "cosmology.method": "camb"})
    errors = []
    for row in chain.draw(40):
        blocks = (each.run_parameters(chain.samples[row]) for each in (table, exact))
        difference = np.subtract(*(block["data_vector", "2pt_theory"] for block in blocks))
        errors.append(np.sum(analysis_of(table).data.noise.whiten(difference) ** 2))
    print(
        "RESULT 95% of Δχ² below",
        np.quantile(errors, 0.95),
        "S8",
        moments(chain, lensing_amplitude(chain)),
    )
    assert np.quantile(errors, 0.95) < 0.2


@pytest.mark.parametrize("name", ["kids1000", "des_y1", "decade_ngc"])
def test_s8_is_the_same_with_sampled_nuisances_and_from_a_release(work, public_data, name):
    public_data("kids1000_xipm.fits")
    results = []
    for pipeline, options in (
        ("direct", {"survey.name": name}),
        ("direct", {"survey.name": name, "survey.nuisances": "sampled"}),
        ("from_release", release_of({"survey.name": name})),
    ):
        chain = run_pipeline(pipeline, f"{len(results)}.txt", LONG | options)
        assert chain.convergence.converged
        results.append(moments(chain, lensing_amplitude(chain)))
    print("RESULT", name, "S8, analytic, sampled and released", np.round(results, 4).tolist())
    for other in results[1:]:
        assert other == pytest.approx(results[0], abs=0.07 * results[0][1])


def test_missing_small_scale_power_biases_only_the_full_fit_and_is_located(work):
    barelens(
        "simulate -o mock.fits --survey stage4 --no-noise --scale-power 0.8 2 "
        "--cosmology base=taylor"
    )
    survey, truth = (
        {"survey.data_file": "mock.fits", "runtime.seed": 1, **TAYLOR_LCDM},
        0.794 * (0.255 / 0.3) ** 0.5,
    )
    release, pulls = release_of(survey), []
    for name, cut in ("full", {}), ("cut", {"release.k_max": 2}):
        chain = run_pipeline(
            "from_release", f"{name}.txt", {"runtime.seed": 1, **TAYLOR_LCDM, **release, **cut}
        )
        s_8, width = moments(chain, lensing_amplitude(chain))
        n_s = moments(chain, chain.values("cosmological_parameters", "n_s"))
        pulls.append(max(abs(s_8 - truth) / width, abs(n_s[0] - 0.967) / n_s[1]))
        print("RESULT", name, "S8", s_8, width, "truth", truth, "n_s", n_s)
    assert pulls[0] > 3
    assert pulls[1] < 1

    found = Reconstruction.load(run_pipeline("residuals", "residuals.txt", survey)).departures()
    print("RESULT", found.describe())
    step, *others = found.regions
    assert step.place == "step in P at k = 2.51, all z"
    assert step.sigma > 3 > others[0].sigma
    assert step.value == pytest.approx(-0.2, abs=step.error)
    assert all(cell.value < 0 and float(cell.place.split()[2]) > 2 for cell in found.cells[:4])
