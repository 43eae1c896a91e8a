"""The `@tool` decorator, which makes a `Tool` from a typed function and its docstring."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import json
import re
import threading
import typing
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, ParamSpec, Protocol, TypeVar, overload

import docstring_parser
import pydantic
import pydantic_core
from pydantic.json_schema import GenerateJsonSchema

from tools import stored_arguments
from tools.interface import Arguments, Context, File, InvalidArguments, Options, Result, Tool
from tools.json_strings import unpacked

_Keywords = ParamSpec("_Keywords")
_Parameters = ParamSpec("_Parameters")
_Returned = TypeVar("_Returned")


@dataclass(frozen=True, kw_only=True)
class FunctionTool(Tool, Generic[_Parameters, _Returned]):
    """A tool that was made from a function. Calling it calls that function, and nothing else."""

    function: Callable[_Parameters, _Returned] = field(repr=False)

    def __call__(self, /, *args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Returned:
        return self.function(*args, **kwargs)

    @property
    def __wrapped__(self) -> Callable[_Parameters, _Returned]:
        """With this, `inspect.signature` shows the function's own parameters."""
        return self.function


@dataclass(frozen=True, kw_only=True)
class _ToolKeywords(Options):
    """The keywords that `@tool(...)` takes."""

    name: str = ""  # The default is the function's name.
    description: str = ""  # The default is taken from the function's docstring.


class _Declarer(Protocol):
    """The type of what `tool(...)` returns."""

    def __call__(
        self, function: Callable[_Parameters, _Returned], /
    ) -> FunctionTool[_Parameters, _Returned]: ...


class _Decorator(Protocol[_Keywords]):
    """The type of `tool`, which is written either as `@tool` or as `@tool(...)`."""

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[_Parameters, _Returned], /
    ) -> FunctionTool[_Parameters, _Returned]: ...
    @overload
    def __call__(self, *args: _Keywords.args, **options: _Keywords.kwargs) -> _Declarer: ...


def _keywords_of(_kind: Callable[_Keywords, Options]) -> Callable[[Any], _Decorator[_Keywords]]:
    """Tell type checkers that the decorated function takes a dataclass's fields as keywords."""
    return lambda function: function


@_keywords_of(_ToolKeywords)
def tool(function: Any = None, /, **options: Any) -> Any:
    """Declare a tool. It needs a yes unless it is `read_only`. `Options` explains the keywords."""
    if function is None:
        return lambda function: _declare(function, **options)
    return _declare(function, **options)


def _declare(function: Callable[..., Any], name: str = "", **options: Any) -> Tool:
    if isinstance(function, FunctionTool):  # It is declared again, with other options.
        function = function.function
    name = name or function.__name__
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f"A tool's name takes up to 64 of A-Z, a-z, 0-9, _ and -, not {name!r}.")
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    hints = typing.get_type_hints(function, include_extras=True)
    model = _model(function, hints, {p.arg_name: p.description for p in doc.params})
    aliases = {key: str(info.alias) for key, info in model.model_fields.items()}
    never_null = {
        info.alias
        for info in model.model_fields.values()
        if type(None) not in typing.get_args(info.annotation) and info.annotation is not Any
    }
    for option in ("destinations", "free_text"):
        if strays := set(options.get(option, ())) - set(aliases.values()):
            raise ValueError(f"{name} has no parameter {strays.pop()!r} to list in {option}.")
    defaults = {
        str(info.alias): pydantic_core.to_jsonable_python(info.default, fallback=str)
        for info in model.model_fields.values()
        if not info.is_required() and info.default_factory is None
    }

    parameters = model.model_json_schema(
        schema_generator=_Terse, union_format="primitive_type_array"
    )

    def validate(arguments: Arguments) -> Arguments:
        # Models write null for an argument that they mean to leave out.
        given = {k: v for k, v in arguments.items() if v is not None or k not in never_null}
        try:
            validated = model.model_validate(unpacked(given, parameters))
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors()[:10])
            raise InvalidArguments("; ".join(faults)) from None
        return stored_arguments.dump(validated)

    async def run(context: Context, arguments: Arguments) -> Result:
        parsed = stored_arguments.load(model, arguments)
        values = {alias: getattr(parsed, key) for key, alias in aliases.items()}
        values |= {key: context for key, hint in hints.items() if hint is Context}
        if inspect.iscoroutinefunction(function):
            return _as_result(await function(**values))
        return _as_result(await in_thread(lambda: function(**values)))

    description = options.pop("description", " ".join((doc.description or "").split()))
    return FunctionTool(
        name,
        description,
        parameters,
        validate,
        run,
        function=function,
        takes_context=Context in hints.values(),
        defaults=defaults,
        **options,
    )


def _model(
    function: Callable[..., Any], hints: dict[str, Any], notes: dict[str, str | None]
) -> type[pydantic.BaseModel]:
    """Make a pydantic model with a field for each of the function's parameters."""
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{function.__name__}: a tool takes named parameters, not {parameter}.")
        if hints.get(name) is Context:
            continue
        # An alias lets a parameter have any name, even one that pydantic keeps for itself.
        about: dict[str, Any] = {"alias": name}
        if note := notes.get(name):
            about["description"] = " ".join(note.split())
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"p{len(fields)}"] = (
            Annotated[hints.get(name, Any), pydantic.Field(**about)],
            default,
        )
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
    model = pydantic.create_model("Arguments", __config__=config, **fields)
    # Without a rebuild, pydantic runs a nested recursive model's own validator twice.
    model.model_rebuild(force=True)
    return model


class _Terse(GenerateJsonSchema):
    """Generates schemas without titles and empty defaults, which would only cost tokens."""

    def field_title_should_be_set(self, node: Any) -> bool:
        return False

    def default_schema(self, node: Any) -> dict[str, Any]:
        made = super().default_schema(node)
        return {
            key: value
            for key, value in made.items()
            if key != "default" or value not in ("", [], None)
        }

    def model_schema(self, node: Any) -> dict[str, Any]:
        made = super().model_schema(node)
        made.pop("title", None)
        made.pop("additionalProperties", None)
        return made


def _as_result(value: Any) -> Result:
    """Convert whatever a tool's function returned to a `Result`."""
    match value:
        case Result():
            return value
        case File():
            return Result("", files=[value])
        case None:
            return Result("Done.")
        case str():
            return Result(value)
    plain = pydantic_core.to_jsonable_python(value, fallback=str)
    return Result(json.dumps(plain, ensure_ascii=False))


async def in_thread(work: Callable[[], Any]) -> Any:
    """Run work in a daemon thread, so that if it hangs it blocks neither a pool nor the exit."""
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return await asyncio.wrap_future(outcome)
