"""Setting a chain's pipeline up again from its record, to compute what the chain does not hold."""

import io
from contextlib import chdir, redirect_stdout
from pathlib import Path

from cosmosis import Inifile, LikelihoodPipeline, logs

from barelens.chains.chain import Chain
from barelens.core.errors import InputError
from barelens.core.layout import shipped_folder
from barelens.framework.datablock import Block
from barelens.framework.step import Context, StepT

_TOLERANCE = 0.1


class Replay:
    """The pipeline that made `chain`, checked to give the chain's likelihood still.

    Only the installed barelens modules are run, whatever files the chain's header names.
    """

    def __init__(self, chain: Chain) -> None:
        self.chain, record = chain, chain.record
        if foreign := record["foreign_modules"]:
            raise InputError(f"{chain.path} used {', '.join(foreign)}, which barelens cannot rerun")
        ini: dict[str, dict[str, str]] = {"pipeline": {"modules": " ".join(record["steps"])}}
        for name in record["steps"]:
            file = shipped_folder() / "modules" / name / f"barelens_{name}.py"
            if not (name.isidentifier() and file.is_file()):
                raise InputError(f"{chain.path} used the module {name}, which barelens lacks")
            ini[name] = {"file": str(file).replace("%", "%%")}
        values: dict[str, dict[str, str]] = {}
        priors: dict[str, dict[str, str]] = {}
        for p in record["parameters"]:
            if p["from_user"]:
                low, high = p["limits"]
                text = f"{low} {p['start']} {high}" if low < high else str(p["start"])
                values.setdefault(p["section"], {})[p["name"]] = text
                if low < high and not p["prior"].startswith("U("):
                    gaussian = "gaussian {} {}".format(*p["prior_moments"])
                    priors.setdefault(p["section"], {})[p["name"]] = gaussian
        options = Inifile(ini)
        options.recorded_options = {name: step["options"] for name, step in record["steps"].items()}

        logs.set_verbosity("muted")
        # The files that the options name are found from where the chain was run.
        folder = Path(record["folder"])
        with chdir(folder if folder.is_dir() else "."), redirect_stdout(io.StringIO()):
            self.pipeline = LikelihoodPipeline(
                options, values=Inifile(values), priors=Inifile(priors)
            )
        self.context: Context = self.pipeline.barelens
        self.context.progress.disable = True
        self._check()

    def find(self, kind: type[StepT]) -> StepT | None:
        """Return the pipeline's step of this kind, if it has one."""
        return self.context.find(kind)

    def block(self, row: int) -> Block:
        """Return the datablock of one row of the chain, after all modules have run."""
        return self.pipeline.run_parameters(self._vector(row))

    def _vector(self, row: int) -> list[float]:
        vector = []
        for parameter in self.pipeline.varied_params:
            values = self.chain.values(parameter.section, parameter.name)
            if values is None:
                raise InputError(f"{self.chain.path} has no column {parameter}")
            vector.append(float(values[row]))
        return vector

    def _check(self) -> None:
        columns, row = self.chain.columns, self.chain.best
        if not {"post", "prior"} <= columns.keys():
            return
        then, now = (
            columns["post"][row] - columns["prior"][row],
            self.pipeline.likelihood(self._vector(row))[0],
        )
        if not abs(now - then) < _TOLERANCE:
            raise InputError(
                f"{self.chain.path} has ln L = {then:.2f} at its best point, but its set-up now "
                f"gives {now:.2f}; have its data files changed?"
            )
