"""The two CosmoSIS modules, in the shipped pipelines."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cosmosis import Inifile, LikelihoodPipeline
from scipy.special import softmax

from barelens import InputError, ratio_posterior
from barelens.chains.chain import read_chain
from barelens.ratio import checks, cmb_lensing
from barelens.ratio.geometry import Geometry
from barelens.ratio.groups import Settings
from barelens.universe.cosmology import Cosmology


@pytest.fixture(autouse=True)
def _work_folder(work, monkeypatch):
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)


def pipeline(name, /, modules=None, **options):
    override = {("ratio", key): str(value) for key, value in options.items()}
    if modules:
        override["pipeline", "modules"] = modules
    return LikelihoodPipeline(Inifile(f"pipelines/{name}.ini", override=override))


def mock():
    return cmb_lensing.simulated().cut(*cmb_lensing.THETA_RANGE).ratio_data()


@pytest.mark.parametrize("form", [{}, {"signal_prior": "flat", "prior": "jeffreys"}])
def test_the_module_gives_the_librarys_posterior(form):
    columns = {"d1": [5.0, 9, 4], "d2": [12.0, 17, 9], "err1": [1.0, 1, 2], "err2": [2.0, 1, 1]}
    np.savez("mine.npz", **columns)
    model, expected = (
        pipeline("ratio", data_file="mine.npz", **form),
        ratio_posterior(**columns, **form),
    )
    assert [str(p) for p in model.varied_params] == ["ratios--r"]
    ratios = expected.quantile([0.01, 0.3, 0.6, 0.99])
    found = [model.posterior([ratio])[0] for ratio in ratios]
    np.testing.assert_allclose(np.diff(found), np.diff(np.log(expected.pdf(ratios))), atol=2e-3)


def test_six_ratios_are_sampled_jointly_and_called_simulated(capsys):
    model = pipeline("ratio")
    assert "SIMULATED" in capsys.readouterr().out
    assert [p.name for p in model.varied_params] == [pair.name for pair in cmb_lensing.PAIRS]
    start = model.start_vector()

    def fall(factors):
        return model.posterior(start)[0] - model.posterior(start * factors)[0]

    assert fall([1.1, 0.9, 1.1, 1, 1, 1]) > 5 * fall([1.1, 1.1, 1.1, 1, 1, 1]) > 0


def test_the_users_prior_replaces_ours():
    Path("priors/ratio.ini").write_text("[ratios]\nr_3_3 = gaussian 3.0 0.5\n")
    model = pipeline("ratio")
    points = np.tile(model.start_vector(), (2, 1))
    points[:, -1] = 3.0, 3.5
    expected = mock().estimate(Settings())[-1].likelihood([3.0, 3.5]) - [0, 0.5]
    found = [model.posterior(point)[0] for point in points]
    assert np.diff(found) == pytest.approx(np.diff(expected), abs=1e-6)


@pytest.mark.parametrize("omega_k", [0.0, -0.3, 0.4])
def test_cosmology_pipeline_is_equation_b10_with_no_prior_on_the_ratios(omega_k):
    with Path("values/ratio_cosmology.ini").open("a") as file:
        file.write("\n[shear_calibration_parameters]\nm3 = 0.25\n")
    model, data = pipeline("ratio_cosmology"), mock()
    lens, source = np.array([0.01, -0.02, 0.03]), np.array([-0.01, 0.0, 0.02])
    block = model.run_parameters([0.4, omega_k, *lens, *source])
    expected = Geometry(data.lenses, data.sources, data.pairs)(
        Cosmology(omega_m=0.4, omega_k=omega_k, h0=0.6736), lens_shift=lens, source_shift=source
    ) / [1, 1, 1.25, 1, 1.25, 1.25]
    found = np.array([block["ratios", pair.name] for pair in data.pairs])
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    assert [key for _, key in block.keys("likelihoods")] == ["ratio_like"]
    value = checks.log_likelihood(data.estimate(Settings()), found[None])[0]
    assert block["likelihoods", "ratio_like"] == pytest.approx(value)


def test_real_data_take_one_option(public_data, capsys):
    public_data("decals_planck")
    start = pipeline("ratio", name="decals_planck").start_vector()
    assert "SIMULATED" not in capsys.readouterr().out
    assert start[-1] == pytest.approx(3.135, abs=0.002)
    model = pipeline(
        "ratio_cosmology", survey_file=public_data("des_y1_3x2pt.sacc.fits"), lens_bins="1 2"
    )
    assert 0.7 < model.run_parameters(model.start_vector())["ratios", "r_2_3_4"] < 0.9


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ratio", {"signal_pior": "flat"}, "did you mean signal_prior"),
        ("ratio", {"data_file": "absent.npz"}, "absent.npz does not exist"),
        ("ratio", {"data_file": "mine.npz", "theta_min": 5}, "theta_min does not apply"),
        ("ratio", {"theta_min": 400}, "no angle from 400′"),
        ("ratio_cosmology", {"data_file": "mine.npz"}, r"needs n\(z\)"),
        ("ratio_cosmology", {"modules": "cosmology ratio_likelihood"}, "no module reads"),
    ],
)
def test_bad_options_stop_before_sampling(name, options, message):
    np.savez("mine.npz", d1=[9.0], d2=[5.0], err1=[1.0], err2=[1.0])
    with pytest.raises(InputError, match=message):
        pipeline(name, **options)


def sample(name, sampler):
    command = [Path(sys.executable).with_name("cosmosis"), f"pipelines/{name}.ini", "-p"]
    subprocess.run([*command, f"runtime.sampler={sampler}", "runtime.seed=1"], check=True)
    return read_chain(Path(f"output/{name}.txt"))


def marginals():
    return [marginal for estimate in mock().estimate(Settings()) for marginal in estimate.marginals]


def test_fisher_gives_the_posteriors_widths():
    widths = sample("ratio", "fisher").samples.std(axis=0)
    np.testing.assert_allclose(widths, [marginal.sigma for marginal in marginals()], rtol=0.03)


@pytest.mark.validation
@pytest.mark.parametrize("sampler", ["autoemcee", "emcee", "metropolis", "nautilus"])
@pytest.mark.parametrize("name", ["ratio", "ratio_cosmology"])
def test_shipped_pipelines_converge(name, sampler):
    chain = sample(name, sampler)
    chain.require_converged()
    if name == "ratio":
        for column, marginal in zip(chain.samples.T, marginals(), strict=True):
            below = [chain.weights @ (column < x) for x in marginal.quantile([0.16, 0.5, 0.84])]
            np.testing.assert_allclose(below, [0.16, 0.5, 0.84], atol=0.06)
    else:
        # The same posterior by weighting draws from the prior, without CosmoSIS.
        rng, data = np.random.default_rng(0), mock()
        draws = np.hstack(
            [rng.uniform([0.2, -0.4], [0.8, 0.4], (8000, 2)), rng.normal(0, 0.02, (8000, 6))]
        )
        geometry = Geometry(data.lenses, data.sources, data.pairs)
        ratios = [
            geometry(Cosmology(omega_m=x[0], omega_k=x[1]), lens_shift=x[2:5], source_shift=x[5:])
            for x in draws
        ]
        weights = softmax(checks.log_likelihood(data.estimate(Settings()), np.array(ratios)))
        spread = np.sqrt(weights @ (draws - weights @ draws) ** 2)
        offsets = (chain.samples - weights @ draws) / spread
        np.testing.assert_allclose(chain.weights @ offsets, 0, atol=0.15)
        np.testing.assert_allclose(chain.weights @ offsets**2, 1, atol=0.2)
