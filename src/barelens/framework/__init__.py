"""The only code that knows CosmoSIS: steps, datablock layouts, the sampler and chains."""

from barelens.core.processes import freeze_imports

freeze_imports("cosmosis")
