"""Option schemas: one table per module, giving each option's type, default and meaning.

A schema is a subclass of `Options`. A field's docstring is its entry in the module reference.
"""

import ast
from collections.abc import Mapping
from inspect import getsource
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from barelens.core.errors import InputError, suggest


def _words(value: object) -> object:
    if isinstance(value, int | float):
        return [value]
    return value.replace(",", " ").split() if isinstance(value, str) else value


Spaced = BeforeValidator(_words)
"""Marks a tuple that an ini file writes as words between spaces or commas."""

AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
"""Marks a choice that may be written in any letter case."""

Words = Annotated[tuple[str, ...], Spaced]
Numbers = Annotated[tuple[float, ...], Spaced]


class Options(BaseModel):
    """Immutable settings that are coerced from text and refuse unknown names."""

    model_config = ConfigDict(
        defer_build=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
    )

    @classmethod
    def meanings(cls) -> dict[str, str]:
        """Return each field's docstring. pydantic would read them at every import, in 0.1 s."""
        found = {}
        for base in (each for each in cls.__mro__[::-1] if issubclass(each, Options)):
            for line, below in pairwise(getattr(ast.parse(getsource(base)).body[0], "body", ())):
                match line, below:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = " ".join(text.split())
        return {name: field.description or found[name] for name, field in cls.model_fields.items()}

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate `values`. `where` names their origin in errors, as in ``[survey]``."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0]) if first["loc"] else ""
            if first["type"] == "extra_forbidden":
                message = f"{where} has no option {name}; {suggest(name, cls.model_fields)}"
            else:
                setting = f" {name} = {values[name]}" if name in values else f" {name}".rstrip()
                message = f"{where}{setting}: {first['msg'].removeprefix('Value error, ')}"
            raise InputError(message) from None
