"""Each survey's alignment model, and its parameters under the standard library's names."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from barelens.core.errors import InputError
from barelens.lensing.alignment import SLOPE_LIMIT, SLOPE_PIVOT, Alignment
from barelens.model.parameters import ALIGNMENT, Key, Parameters, Values

AMPLITUDE_LIMIT = 6.0

_SYNONYMS = {"a": "a1", "alpha": "alpha1", "z0": "z_piv"}
"""The standard library's TATT module has its own names for the linear alignment's parameters."""

# The ranges are those of DECADE's analysis. Where a2 is 0, a Fisher matrix would not see alpha2.
_TATT_SLOPE = -4.0, 0.0, 4.0
_TATT = {"a2": (-4.0, 1.0, 4.0), "alpha2": _TATT_SLOPE, "bias_ta": (0.0, 1.0, 2.0)}


@dataclass(frozen=True)
class AlignmentDefaults:
    """What a survey's own analysis does, or what a release says that it did."""

    free_slope: bool = False
    tatt: bool = False
    fixed: Mapping[str, float] = field(default_factory=dict)
    """The parameters, other than the amplitude, that it holds at some value."""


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
        self.names = [users_name(parameters, section, name) or name for name in _SYNONYMS]
        self.names += list(_TATT) * self.tatt
        _, alpha, z0 = self.names[:3]
        if users_name(parameters, section, "alpha"):
            slope = "sampled"
        elif slope == "preset":
            slope = "sampled" if own.free_slope or self.tatt else "fixed"
        self.slope = slope

        for standard, name in zip([*_SYNONYMS, *_TATT], self.names, strict=False):
            if standard in own.fixed:
                value = own.fixed[standard]
                parameters.add(section, name, value, value, value)
        has_own_slope = any((section, name) in parameters.given for name in (alpha, "alpha2"))
        if slope == "sampled":
            limits = _TATT_SLOPE if self.tatt else (-SLOPE_LIMIT, 0.0, SLOPE_LIMIT)
            parameters.add(section, alpha, *limits)
        if (slope == "sampled" or self.tatt) and not has_own_slope:
            parameters.add(section, z0, SLOPE_PIVOT, SLOPE_PIVOT, SLOPE_PIVOT)
        if self.tatt and (a2 := parameters.get(section, "a2")) and a2.is_fixed and not a2.start:
            parameters.add(section, "alpha2", 0.0, 0.0, 0.0)
        for name in self.names[3:]:
            parameters.add(section, name, *_TATT[name])
        parameters.use(section, self.names)

    @property
    def keys(self) -> list[Key]:
        """Its parameters, in the order of `Alignment`'s fields."""
        return [(self.section, name) for name in self.names]

    def as_defaults(self) -> AlignmentDefaults:
        """Return what a release must say, so that a fit to it has the same model."""
        found = zip([*_SYNONYMS, *_TATT], map(self._parameters.all.get, self.keys), strict=False)
        fixed = {name: p.start for name, p in found if p and p.is_fixed and name != "a"}
        if self.slope != "sampled":
            fixed["alpha"] = 0.0
        if self._parameters.get(self.section, self.names[1]) and not self._parameters.get(
            self.section, self.names[2]
        ):
            fixed["z0"] = 0.0
        return AlignmentDefaults("alpha" not in fixed, self.tatt, fixed)

    def read(self, values: Values, amplitude: float = math.nan) -> Alignment:
        """Return a sample's model. Without a default `amplitude`, the sample must have one."""
        amplitude = values(self.section, self.names[0], amplitude)
        if math.isnan(amplitude):
            raise InputError(f"the values file has no {ALIGNMENT}/A; for no alignments set it to 0")
        return Alignment(amplitude, *(values(self.section, name, 0.0) for name in self.names[1:]))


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
    if shared or len(surveys) == 1:
        own = surveys.values()
        flags = any(each.free_slope for each in own), any(each.tatt for each in own)
        together = AlignmentDefaults(*flags, next(iter(own)).fixed)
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
