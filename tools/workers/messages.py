"""The messages between Sayso and a worker. They hold plain data, which cannot run code."""

import dataclasses
from collections.abc import Sequence
from types import UnionType
from typing import Any, get_args, get_origin

import msgpack

HEADER = 8  # Bytes that give the length of the message after them.
LARGEST = 1 << 30


def pack(value: Any) -> bytes:
    """Encode a value as a message: a header with its length, and then MessagePack."""
    body: bytes = msgpack.packb(value, default=_fields, unicode_errors="surrogatepass")
    return len(body).to_bytes(HEADER) + body


def length(header: bytes) -> int:
    """Return the length that a header gives. Raise `ValueError` if it is too large."""
    if (size := int.from_bytes(header)) > LARGEST:
        raise ValueError("The message is too large.")
    return size


def unpack(body: bytes) -> Any:
    """Decode a message's body into plain data."""
    return msgpack.unpackb(body, unicode_errors="surrogatepass")


def typed(value: Any, kind: Any) -> Any:
    """Build the annotated type `kind` from plain data. Raise `ValueError` if it does not fit."""
    origin, parts = get_origin(kind), get_args(kind)
    if value is None and (kind is Any or (isinstance(kind, str) and kind.endswith("| None"))):
        return None  # What cannot be checked, such as a callback, can only be left empty.
    if value == [] and isinstance(kind, str) and kind.startswith("Sequence["):
        return ()
    if origin is dict and isinstance(value, dict):
        return {typed(key, parts[0]): typed(item, parts[1]) for key, item in value.items()}
    if origin is UnionType and parts[1:] == (type(None),):
        return None if value is None else typed(value, parts[0])
    if kind in (str, bytes, int, float, bool) and type(value) is kind:
        return value
    if isinstance(value, list):
        if origin in (list, Sequence) or parts[1:] == (...,):
            items = [typed(item, parts[0]) for item in value]
            return tuple(items) if origin is tuple else items
        if origin is tuple:
            return tuple(typed(*pair) for pair in zip(value, parts, strict=True))
        if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
            pairs = zip(value, kind.__annotations__.values(), strict=True)
            return kind(*(typed(*pair) for pair in pairs))
    raise ValueError(f"Expected {kind}, not {type(value).__name__}.")


def _fields(value: Any) -> list[Any]:
    return [getattr(value, field.name) for field in dataclasses.fields(value)]
