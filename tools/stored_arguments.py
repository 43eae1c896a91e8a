"""Turns a tool's typed arguments into the JSON that is shown and stored, and back again.

An author's validator may change a value, for example from euros to cents, so it must run only
once, before the card is shown. The way back therefore uses the declared types alone.

Both directions check their result. `dump` refuses values that `load` would not give back, and
`load` refuses to return values whose JSON differs from what the card showed.
"""

import copy
import dataclasses
import functools
import json
import typing
from collections.abc import Callable, Generator, Iterable, Iterator
from types import UnionType
from typing import Annotated, Any, Literal, Union

import pydantic

from tools.interface import Arguments, InvalidArguments, ToolError


def dump(validated: pydantic.BaseModel) -> Arguments:
    """Return the JSON to show and store. Raise `InvalidArguments` if it would lose anything."""
    model = type(validated)
    try:
        # Rebuilding first gives a default such as `price: Decimal = 0` its declared type.
        stored = _as_json(_build_model(model, _as_json(validated)))
        if _same(validated, load(model, stored)):
            return stored
    except (ValueError, ToolError):
        pass
    raise InvalidArguments(
        "These arguments would not come back unchanged from JSON, so they cannot be stored. "
        "The tool's author must make each validator return its declared type, "
        "and keep every value in a field that is serialised in full."
    )


def load(model: type[pydantic.BaseModel], stored: Arguments) -> pydantic.BaseModel:
    """Return the typed values. An optional argument that is not stored takes its default."""
    try:
        rebuilt = _build_model(model, stored)
        if _comparable(_as_json(rebuilt, exclude_unset=True)) == _comparable(stored):
            return rebuilt
    except ValueError:
        pass
    raise ToolError("Nothing was run: the stored arguments no longer fit the tool. Call again.")


def _as_json(values: pydantic.BaseModel, exclude_unset: bool = False) -> Arguments:
    return values.model_dump(
        mode="json", by_alias=True, exclude_unset=exclude_unset, warnings=False
    )


def _without_validators(kind: Any) -> Any:
    """Return a type annotation like `kind`, but without the author's validators and limits."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        inner = _without_validators(parts[0])
        for note in parts[1:]:
            # An encoding such as Base64 is how the value is stored, so it must still be undone.
            if isinstance(note, pydantic.EncodedBytes | pydantic.EncodedStr):
                return Annotated[inner, note]
        return inner
    if origin in (Union, UnionType):
        return Union[*map(_without_validators, parts)]
    if origin in (Iterable, Generator) and parts:  # Checking a generator would use it up.
        origin, parts = list, parts[:1]
    if parts and origin is not Literal:
        return origin[tuple(map(_without_validators, parts))]
    if build := _builder_for(kind):
        return Annotated[Any, pydantic.PlainValidator(lambda stored: build(kind, stored))]
    return kind


def _builder_for(kind: Any) -> Callable[[Any, Any], Any] | None:
    """Return the function that rebuilds a type with fields, or None for any other type."""
    if not isinstance(kind, type):
        return _build_alias if hasattr(kind, "__value__") else None
    if issubclass(kind, pydantic.BaseModel):
        return _build_model
    if dataclasses.is_dataclass(kind):
        return _build_dataclass
    if issubclass(kind, dict) and hasattr(kind, "__required_keys__"):  # It is a TypedDict.
        return _build_fields
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return _build_named_tuple
    return None


def _build_model(model: type[pydantic.BaseModel], stored: Any) -> pydantic.BaseModel:
    if issubclass(model, pydantic.RootModel):
        stored = {"root": stored}
    if not isinstance(stored, dict):
        raise ValueError("An object was expected.")
    extras = dict(stored)
    values = {}
    for name, field in model.model_fields.items():
        key = field.serialization_alias or name
        if key in stored:
            values[name] = _build_field(model, name, extras.pop(key))
        elif field.is_required():
            raise ValueError(f"{key} is missing.")
    for name, computed in model.model_computed_fields.items():
        extras.pop(computed.alias or name, None)
    if extras and model.model_config.get("extra") != "allow":
        raise ValueError("There are unknown fields.")
    # `model_construct` skips validators but calls `model_post_init`, which may change the fields
    # a second time. So it is given copies, and the stored values are put back afterwards.
    by_alias = {model.model_fields[name].alias or name: value for name, value in values.items()}
    built = model.model_construct(**copy.deepcopy(by_alias), **extras)
    return built.model_copy(update=values)


def _build_dataclass(kind: type[Any], stored: Any) -> Any:
    values = _build_fields(kind, stored)
    if values.keys() != _field_types(kind).keys():
        raise ValueError("A field is missing.")
    built = object.__new__(kind)  # Calling the class would run `__post_init__` again.
    for name, value in values.items():
        object.__setattr__(built, name, value)  # This also works if the class is frozen.
    return built


def _build_named_tuple(kind: type[Any], stored: Any) -> Any:
    if not isinstance(stored, list):
        raise ValueError("A list was expected.")
    return kind(**_build_fields(kind, dict(zip(_field_types(kind), stored, strict=True))))


def _build_alias(alias: Any, stored: Any) -> Any:
    """Rebuild a value whose type was named in a `type` statement."""
    return pydantic.TypeAdapter(_without_validators(alias.__value__)).validate_python(stored)


def _build_fields(kind: type[Any], stored: Any) -> dict[str, Any]:
    if not isinstance(stored, dict) or stored.keys() - _field_types(kind).keys():
        raise ValueError("An object with the declared fields was expected.")
    return {name: _build_field(kind, name, value) for name, value in stored.items()}


def _build_field(owner: type, name: str, stored: Any) -> Any:
    if stored is None:  # Any field may default to None, as in `count: int = None`.
        return None
    return _field_adapter(owner, name).validate_python(stored)


@functools.lru_cache(1024)
def _field_adapter(owner: type[Any], name: str) -> pydantic.TypeAdapter[Any]:
    config = pydantic.ConfigDict(
        arbitrary_types_allowed=True,
        use_enum_values=getattr(owner, "model_config", {}).get("use_enum_values", False),
    )
    return pydantic.TypeAdapter(_without_validators(_field_types(owner)[name]), config=config)


def _field_types(owner: type[Any]) -> dict[str, Any]:
    if issubclass(owner, pydantic.BaseModel):
        return {name: field.rebuild_annotation() for name, field in owner.model_fields.items()}
    hints = typing.get_type_hints(owner)
    if dataclasses.is_dataclass(owner):
        return {field.name: hints[field.name] for field in dataclasses.fields(owner)}
    return hints


def _comparable(value: Any) -> Any:
    """Prepare JSON for `==`. Order is ignored, since each process lists a set in its own order."""
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return sorted(map(_comparable, value), key=lambda item: json.dumps(item, sort_keys=True))
    return (value,) if isinstance(value, bool) else value  # To Python, True equals 1.


def _same(validated: Any, rebuilt: Any) -> bool:
    """Whether `rebuilt` holds all that validation made. Defaults are not compared."""
    match validated:
        case pydantic.BaseModel():
            if not _same_private_attributes(validated, rebuilt):
                return False
            names = list(validated.model_fields_set)
        case _ if dataclasses.is_dataclass(validated):
            names = [field.name for field in dataclasses.fields(validated)]
            names += getattr(validated, "__dict__", ())
        case dict() if isinstance(rebuilt, dict):
            return _same(list(validated.items()), list(rebuilt.items()))
        case list() | tuple() if isinstance(rebuilt, list | tuple):
            return len(validated) == len(rebuilt) and all(map(_same, validated, rebuilt))
        case Iterator():  # Serialising has used it up.
            return True
        case _ if not _defines_equality(validated) and validated is not rebuilt:
            names = list(getattr(validated, "__dict__", ()))
        case _:
            return bool(validated == rebuilt)
    return type(validated) is type(rebuilt) and all(
        hasattr(rebuilt, name) and _same(getattr(validated, name), getattr(rebuilt, name))
        for name in names
    )


def _same_private_attributes(validated: pydantic.BaseModel, rebuilt: Any) -> bool:
    """Give both models the same fields, so that `==` compares only their private attributes."""
    if type(validated) is not type(rebuilt):
        return False
    fields = {name: getattr(rebuilt, name) for name in type(rebuilt).model_fields}
    return bool(validated.model_copy(update=fields) == rebuilt.model_copy(update=fields))


def _defines_equality(value: Any) -> bool:
    return any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])
