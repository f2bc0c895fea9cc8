import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from barelens.cli.main import main
from barelens.core.files import atomic_path
from barelens.framework.launch import run_pipeline
from barelens.survey.presets import MOCKS, PRESETS
from helpers import BIN, ONLY_SIGMA_8, ROOT, TAYLOR_LCDM, barelens


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("init pipelines/common.ini", "common.ini"),
        ("data kids", "did you mean kids1000"),
        ("simulate -o m.fits --survey stage5", "stage5"),
        ("simulate -o m.fits --area -1", "area"),
        ("simulate -o m.fits --seed -1", "seed"),
        ("simulate -o m.fits --amplitudes power_9=1", "no amplitude power_9"),
        ("simulate -o m.fits --amplitudes a_g=nan", "a_g = nan"),
        ("simulate -o m.fits --amplitudes r_z1=0", "must be positive"),
        ("simulate -o m.fits --cosmology omega=0.3", "no option omega"),
        ("release absent.txt -o r.npz", "absent.txt: no such chain"),
        ("release values/cosmology.ini -o r.npz", "no pipeline with the survey module"),
        ("release kids -o r.npz", "did you mean kids1000"),
        ("simulate -o m.fits --survey nuisances=fixed", "a choice of the fit"),
        ("simulate -o m.fits --alignment a3=1", "no alignment parameter a3"),
        ("compare pipelines", "no such chain"),
        ("report absent.txt -o report", "absent.txt"),
    ],
)
def test_bad_input_gets_one_line_and_a_status(work, capsys, line, cause):
    capsys.readouterr()
    assert main(line.split()) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message


def test_help_does_not_wait_for_numpy():
    code = "import sys, barelens.cli.main as m; m._parser(''); sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_init_keeps_the_users_edits(work):
    Path("values/cosmology.ini").write_text("mine")
    Path("pipelines/direct.ini").unlink()
    barelens("init .")
    assert Path("values/cosmology.ini").read_text() == "mine"
    assert Path("pipelines/direct.ini").exists()


def test_an_interrupted_write_leaves_the_finished_file(tmp_path):
    def interrupted():
        with atomic_path(tmp_path / "result") as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "result").write_text("whole")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_compare_accepts_the_true_model_and_rejects_another(work, capsys):
    barelens("simulate -o m.fits --no-noise --cosmology sigma_8=0.97")
    run_pipeline(
        "reconstruct",
        "chain.txt",
        {"survey.data_file": "m.fits", "runtime.sampler": "maxlike", "maxlike.maxiter": 1},
    )
    overall = []
    for model in "--cosmology sigma_8=0.97", "":
        capsys.readouterr()
        barelens(f"compare chain.txt {model}")
        overall.append(float(capsys.readouterr().out.splitlines()[0].split()[-1].rstrip("σ")))
    assert overall[0] < 0.1
    assert overall[1] > 5


def test_a_run_of_residuals_ends_by_naming_the_cells_that_depart(work, capsys):
    barelens(
        "simulate -o m.fits --area 20000 --no-noise --scale-power 0.6 1 --cosmology base=taylor"
    )
    options = {
        "survey.data_file": "m.fits",
        "cells.k_only": 3,
        "cells.strength": 0.3,
        "cells.k_length": 1,
        "autoemcee.effective_samples": 400,
        "runtime.seed": 1,
    }
    run_pipeline("residuals", "chain.txt", TAYLOR_LCDM | options, ONLY_SIGMA_8)
    cells = capsys.readouterr().out.rpartition("\ncell ")[2].splitlines()
    assert cells[1].startswith("P at 1 < k, all z")
    assert cells[-1].endswith(" 1 by cell.")


def test_the_campaign_names_every_preset(work):
    listing = subprocess.check_output(
        [BIN / "cosmosis-campaign", "pipelines/campaign.yml", "--list"]
    )
    for name in (*PRESETS, *MOCKS):
        assert f"reconstruct_{name}" in listing.decode().split()


def test_a_wheel_holds_all_that_a_work_folder_needs(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "output", "build", "*.egg-info")
    )
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    shutil.rmtree(source)
    code = "from barelens.cli.main import main; main(['init', '../work'])"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path / "site", check=True)
    assert (tmp_path / "site/barelens/share/modules/limber/module.yaml").exists()
    assert list((tmp_path / "site/barelens/report").rglob("*.html*"))
    assert (tmp_path / "work/pipelines/reconstruct.ini").exists()
