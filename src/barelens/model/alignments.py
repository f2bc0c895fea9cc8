"""Each survey's alignment model, and its parameters under the standard library's names."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from barelens.core.errors import InputError
from barelens.lensing.alignment import Alignment
from barelens.lensing.alignment_priors import AMPLITUDE_LIMIT, MODE, AlignmentDefaults, Range
from barelens.lensing.halo_masses import MassModel
from barelens.model.parameters import ALIGNMENT, Key, Parameters, Prior, Values

_SYNONYMS = {"a": "a1", "alpha": "alpha1", "z0": "z_piv"}
"""The standard library's TATT module has its own names for the linear alignment's parameters."""

_TATT = "a2", "alpha2", "bias_ta"


def users_name(parameters: Parameters, section: str, name: str) -> str | None:
    """Return the name under which the values or priors files give an alignment parameter."""
    names = name, (_SYNONYMS | {b: a for a, b in _SYNONYMS.items()}).get(name)
    given = sorted(n for n in names if n and (section, n) in parameters.given)
    if len(given) > 1:
        raise InputError(f"{section}/{given[0]} and {given[1]} are one parameter; give only one")
    return given[0] if given else None


class AlignmentModel:
    """The parameters in one `section`. Those that the model needs and the user lacks are added.

    `model` and `slope` are the options `alignment_model` and `alignment_slope`.
    """

    def __init__(
        self, parameters: Parameters, section: str, own: AlignmentDefaults, model: str, slope: str
    ) -> None:
        self.section, self._parameters = section, parameters
        given = [name for name in _TATT if users_name(parameters, section, name)]
        if given and model == "nla":
            raise InputError(f"{section}/{given[0]} belongs to TATT, but alignment_model = nla")
        self.tatt = model == "tatt" or (model == "preset" and (own.tatt or bool(given)))
        self._own = own
        self.masses: MassModel | None = None
        """The amplitude of each bin, if it follows the halo masses; then there is no A_I."""
        if own.masses and model == "preset" and not self.tatt and _is_unsaid(parameters, section):
            self.masses = MassModel(own.masses)
            if name := users_name(parameters, section, "a"):
                parameters.remove((section, name))
        self.names = [users_name(parameters, section, name) or name for name in _SYNONYMS]
        self.names += list(_TATT) * self.tatt
        alpha = self.names[1]
        if users_name(parameters, section, "alpha"):
            slope = "sampled"
        elif slope == "preset":
            slope = "sampled" if own.free_slope or self.tatt else "fixed"
        self.slope = slope

        ranges = replace(own, free_slope=slope == "sampled", tatt=self.tatt).ranges()
        if "z0" not in own.fixed and any(
            (section, n) in parameters.given for n in (alpha, "alpha2")
        ):
            ranges.pop("z0", None)
        a2 = parameters.get(section, "a2")
        if self.tatt and (a2.is_fixed and not a2.start if a2 else own.fixed.get("a2") == 0):
            ranges["alpha2"] = Range(0.0, 0.0, 0.0)
        for standard, name in zip([*_SYNONYMS, *_TATT][1:], self.names[1:], strict=False):
            if standard in ranges:
                self._add(name, ranges[standard])
        if "a" in own.gaussian_priors and _is_unsaid(parameters, section):
            # This takes the place of the flat prior in the shipped values.
            parameters.all.pop((section, self.names[0]), None)
            self._add(self.names[0], ranges["a"])
        parameters.use(section, self.names)
        self._modes = self._add_modes(len(self.masses.sizes)) if self.masses else []

    def _add(self, name: str, own: Range) -> None:
        prior = Prior(*own.gaussian) if own.gaussian else None
        self._parameters.add(self.section, name, own.low, own.start, own.high, prior)

    def _add_modes(self, count: int) -> list[str]:
        """Add the parameters of the masses' first modes, and return the names of all in use."""
        names = [f"mass_mode_{i + 1}" for i in range(count)]
        for i, name in enumerate(names):
            if (value := self._own.fixed.get(name)) is not None:
                self._parameters.add(self.section, name, value, value, value)
            elif i < self._own.mass_modes or (self.section, name) in self._parameters.given:
                self._add(name, MODE)
        while names and not self._parameters.get(self.section, names[-1]):
            names.pop()
        return names

    @property
    def kind(self) -> str:
        """The model's name."""
        return "TATT" if self.tatt else "NLA by halo mass" if self.masses else "NLA"

    @property
    def keys(self) -> list[Key]:
        """Its parameters, in the order of `Alignment`'s fields, and then any modes of masses."""
        return [(self.section, name) for name in (*self.names, *self._modes)]

    def as_defaults(self) -> AlignmentDefaults:
        """Return what a release must say, so that a fit to it has the same model."""
        standard = [*_SYNONYMS, *_TATT * self.tatt, *self._modes]
        found = zip(standard, map(self._parameters.all.get, self.keys), strict=True)
        fixed = {name: p.start for name, p in found if p and p.is_fixed and name != "a"}
        if self.slope != "sampled":
            fixed["alpha"] = 0.0
        if self._parameters.get(self.section, self.names[1]) and not self._parameters.get(
            self.section, self.names[2]
        ):
            fixed["z0"] = 0.0
        masses = self._own.masses if self.masses else None
        changes: dict[str, Any] = {"fixed": fixed, "masses": masses, "mass_modes": len(self._modes)}
        return replace(self._own, free_slope="alpha" not in fixed, tatt=self.tatt, **changes)

    def read(self, values: Values, amplitude: float = math.nan) -> Alignment:
        """Return a sample's model. Without a default `amplitude`, the sample must have one."""
        by_bin: tuple[float, ...] = ()
        if self.masses:
            modes = np.array([values(self.section, name, 0.0) for name in self._modes])
            amplitude, by_bin = 1.0, tuple(self.masses.amplitudes(modes).tolist())
        elif math.isnan(amplitude := values(self.section, self.names[0], amplitude)):
            raise InputError(f"the values file has no {ALIGNMENT}/A; for no alignments set it to 0")
        others: list[Any] = [values(self.section, name, 0.0) for name in self.names[1:]]
        model = Alignment(amplitude, *others)
        return model._replace(by_bin=by_bin) if by_bin else model


def _is_unsaid(parameters: Parameters, section: str) -> bool:
    """Return whether the user has said nothing of A_I, beyond its shipped flat range."""
    if (name := users_name(parameters, section, "a")) is None:
        return True
    given = parameters.get(section, name)
    return bool(given and not given.prior and -given.low == given.high == AMPLITUDE_LIMIT)


def shared_defaults(own: Sequence[AlignmentDefaults]) -> AlignmentDefaults:
    """Return the model of surveys that share their parameters: it frees whatever any one does."""
    if len(own) == 1:
        return own[0]
    flags = any(each.free_slope for each in own), any(each.tatt for each in own)
    limit, steepest = max(each.tatt_limit for each in own), max(each.steepest or 0 for each in own)
    return AlignmentDefaults(*flags, own[0].fixed, limit, steepest=steepest or None)


def alignment_models(
    parameters: Parameters,
    surveys: Mapping[str, AlignmentDefaults],
    model: str,
    slope: str = "preset",
    *,
    shared: bool = False,
) -> dict[str, AlignmentModel]:
    """Return the model of each survey, by its name.

    One survey, or several that are `shared`, use the plain section. Otherwise each has its own
    section, and whatever the user gives in the plain one is the default for all of them.
    """
    if not surveys:
        return {}
    if shared or len(surveys) == 1:
        together = shared_defaults(list(surveys.values()))
        return dict.fromkeys(surveys, AlignmentModel(parameters, ALIGNMENT, together, model, slope))
    sections = {name: f"{ALIGNMENT}_{re.sub(r'[^a-z0-9]+', '_', name.lower())}" for name in surveys}
    known = {*_SYNONYMS, *_SYNONYMS.values(), *_TATT}
    for key in sorted(key for key in parameters.given if key[0] == ALIGNMENT and key[1] in known):
        for section in sections.values():
            if not users_name(parameters, section, key[1]):
                parameters.copy(key, (section, key[1]))
        parameters.remove(key)
    return {
        name: AlignmentModel(parameters, sections[name], own, model, slope)
        for name, own in surveys.items()
    }


def drop_alignments(parameters: Parameters) -> list[str]:
    """Remove, and say so, the alignments that a cosmology's values hold for fits of shear."""
    keys = [key for key in sorted(parameters.given) if key[0] == ALIGNMENT]
    for key in keys:
        parameters.remove(key)
    return [f"there are no two-point data, so {'/'.join(key)} is left out" for key in keys]
