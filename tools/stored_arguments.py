"""A tool's typed arguments, turned into the JSON that is shown and stored, and back again.

An author's validator may change a value, so it must run only once: before the card is shown.
The way back therefore uses a copy of pydantic's core schema that holds the types alone.
"""

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

import pydantic
from pydantic_core import PydanticSerializationError, SchemaValidator, core_schema

from tools.interface import Arguments, InvalidArguments, ToolError

# The keys of a core schema under which other schemas stand.
_CHILDREN = {
    *("schema", "items_schema", "keys_schema", "values_schema", "extras_schema"),
    *("lax_schema", "strict_schema", "json_schema", "python_schema", "arguments_schema"),
    *("extras_keys_schema", "choices", "steps", "fields", "definitions"),
}
# The keys of a core schema, or of its configuration, that limit or change a value.
_CONSTRAINTS = {
    *("gt", "ge", "lt", "le", "multiple_of", "max_digits", "decimal_places", "strict"),
    *("min_length", "max_length", "pattern", "strip_whitespace", "to_lower", "to_upper"),
    *("str_min_length", "str_max_length", "str_strip_whitespace", "str_to_lower", "str_to_upper"),
    *("now_op", "tz_constraint", "ascii_only"),
}
# The keys that say how to take input, which the stored form no longer is.
_INPUT_RULES = {"custom_init", "init", "validation_alias", "validate_by_alias", "validate_by_name"}


class StoredArguments:
    """Converts between the instances of one model and their stored form."""

    def __init__(self, model: type[pydantic.BaseModel]) -> None:
        self._has_sets = False
        # A nested model's prebuilt validator would bring the author's functions back.
        self._complete, self._with_factories = (
            SchemaValidator(
                self._types_only(model.__pydantic_core_schema__, factories), _use_prebuilt=False
            )
            for factories in (False, True)
        )

    def dump(self, validated: pydantic.BaseModel) -> Arguments:
        """The stored form. Values that `load` could not give back are refused."""
        try:
            # Rebuilding first gives a default such as `price: Decimal = 0` its declared type.
            rebuilt = self._build(_as_json(validated))
            stored = _as_json(rebuilt)
            if _same(validated, self.load(stored)):
                return stored
        except (ValueError, PydanticSerializationError, ToolError):
            pass
        raise InvalidArguments(
            "These arguments would not come back unchanged from JSON, so they cannot be stored. "
            "The tool's author must make each validator return its declared type, "
            "and keep every value in a field that is serialised in full."
        )

    def load(self, stored: Arguments) -> pydantic.BaseModel:
        """The typed values. An optional argument that is not stored takes its default."""
        try:
            rebuilt = self._build(stored)
            if self._comparable(_as_json(rebuilt, exclude_unset=True)) == self._comparable(stored):
                return rebuilt
        except (ValueError, PydanticSerializationError):
            pass
        raise ToolError("Nothing was run: the stored arguments no longer fit the tool. Call again.")

    def _build(self, stored: Arguments) -> pydantic.BaseModel:
        """Default factories come last, or they would run for each choice that a union tries."""
        try:
            built: pydantic.BaseModel = self._complete.validate_python(stored)
        except pydantic.ValidationError:
            built = self._with_factories.validate_python(stored)
        return built

    def _comparable(self, value: Any) -> Any:
        """JSON in a form for `==`, given that each process lists a set in an order of its own."""
        if isinstance(value, dict):
            return {key: self._comparable(item) for key, item in value.items()}
        if isinstance(value, list):
            items = [self._comparable(item) for item in value]
            if self._has_sets:
                items.sort(key=lambda item: json.dumps(item, sort_keys=True))
            return items
        return (value,) if isinstance(value, bool) else value  # To Python, True equals 1.

    def _types_only(self, node: Any, factories: bool) -> Any:
        """A copy of a core schema, or of a collection of them, without validators and limits."""
        if isinstance(node, list | tuple):
            return type(node)(self._types_only(item, factories) for item in node)
        if not isinstance(node, dict):
            return node
        kind = node.get("type")
        if not isinstance(kind, str):
            if isinstance(node.get("name"), str):  # A parameter of a named tuple.
                return node | {"schema": self._types_only(node["schema"], factories)}
            return {name: self._types_only(item, factories) for name, item in node.items()}
        if kind.startswith("function-") and not _builds_a_type(node["function"]["function"]):
            # A plain validator replaces its type's schema, which then only its serialiser has.
            inner = node.get("schema") or node.get("serialization", {}).get("schema")
            inner = self._types_only(inner or core_schema.any_schema(), factories)
            return core_schema.chain_schema([inner], ref=node["ref"]) if "ref" in node else inner

        copy = {
            key: self._types_only(value, factories) if key in _CHILDREN else value
            for key, value in _lenient(node).items()
        }
        if "default_factory" in copy and not factories:
            return copy["schema"]
        if "config" in copy:
            copy["config"] = _lenient(copy["config"])
        if "serialization_alias" in copy:
            copy["validation_alias"] = copy["serialization_alias"]
        # Pydantic's own hook only sets up private attributes.
        if copy.get("post_init") and not _is_pydantics(getattr(copy["cls"], "model_post_init", 0)):
            del copy["post_init"]
        if kind == "default" and copy.get("default", ...) is None:  # As in `count: int = None`.
            copy["schema"] = core_schema.nullable_schema(copy["schema"])
        if kind == "generator":  # Serialising one would use it up.
            copy["type"] = "list"
        self._has_sets |= kind in ("set", "frozenset")
        return copy


def _lenient(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Also lets unknown keys by, since computed fields are stored beside the real ones."""
    return {
        key: "ignore"
        if key in ("extra_behavior", "extra_fields_behavior") and value == "forbid"
        else value
        for key, value in settings.items()
        if key not in _CONSTRAINTS and key not in _INPUT_RULES
    }


def _builds_a_type(function: Any) -> bool:
    """Whether a schema's function makes a value of its type, such as a `Path`, out of JSON."""
    if isinstance(function, functools.partial):
        return not _CONSTRAINTS & function.keywords.keys() and _builds_a_type(function.func)
    owner = getattr(function, "__self__", function)
    if isinstance(owner, type) and hasattr(owner, "__get_pydantic_core_schema__"):
        return not issubclass(owner, pydantic.BaseModel)  # A custom type's constructor.
    # That module wraps constraints and authors' predicates in functions of its own.
    return _is_pydantics(function) and not function.__module__.endswith("annotated_metadata")


def _is_pydantics(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("pydantic.")


def _as_json(values: pydantic.BaseModel, exclude_unset: bool = False) -> Arguments:
    return values.model_dump(
        mode="json", by_alias=True, exclude_unset=exclude_unset, warnings=False
    )


def _same(validated: Any, rebuilt: Any) -> bool:
    """Whether `rebuilt` holds all that validation made. Defaults, not validated, may differ."""
    match validated:
        case pydantic.BaseModel():
            names = [*validated.model_fields_set, "__pydantic_private__"]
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


def _defines_equality(value: Any) -> bool:
    return any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])
