"""What ``make demo`` runs: reconstruct P(k, z) and r(z) from KiDS-1000, and write the report."""

import sys

from barelens import InputError
from barelens.cli.main import main
from barelens.framework.launch import run_pipeline
from barelens.survey.download import public_file
from barelens.survey.presets import PRESETS

survey = "kids1000"
try:
    public_file(PRESETS[survey].file)
except InputError as error:
    survey = "simulated"
    print(f"{error}\nUsing the SIMULATED survey in place of KiDS-1000.\n")

chain = run_pipeline("reconstruct", "output/demo.txt", {"survey.name": survey})
sys.exit(main(["report", str(chain.path), "-o", "output/demo", "--labels", survey]))
