"""What passes between Sayso and an isolated process: data, never objects that could run code."""

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import chain
from types import UnionType
from typing import Any, get_args, get_origin

import msgpack

HEADER = 8  # Bytes that give the length of the message after them.
LARGEST = 1 << 30
PIECE = 256 << 10  # Bytes that the event loop copies in one go.
_BYTES = b"\xc6"  # MessagePack's mark for bytes, which their length follows.
_MOST_SEARCHED = 20  # A longer list holds data, not files, and is encoded in one go.


def pack(value: Any) -> list[bytes | memoryview]:
    """Encode a value, with its length before it. Large bytes in it are not copied."""
    pieces = list(_pieces(value, msgpack.Packer(default=_fields, unicode_errors="surrogatepass")))
    return [sum(map(len, pieces)).to_bytes(HEADER), *pieces]


def _pieces(value: Any, packer: Any, depth: int = 5) -> Iterator[bytes | memoryview]:
    if isinstance(value, bytes) and len(value) > PIECE:
        yield _BYTES + len(value).to_bytes(4)
        yield from (memoryview(value)[at : at + PIECE] for at in range(0, len(value), PIECE))
    elif depth and isinstance(value, list | tuple | dict) and len(value) <= _MOST_SEARCHED:
        is_map = isinstance(value, dict)
        yield (packer.pack_map_header if is_map else packer.pack_array_header)(len(value))
        for inner in chain(*value.items()) if isinstance(value, dict) else value:
            yield from _pieces(inner, packer, depth - 1)
    else:
        yield packer.pack(value)


def length(header: bytes) -> int:
    """The length that a header gives. Raises `ValueError` if it is too large."""
    if (size := int.from_bytes(header)) > LARGEST:
        raise ValueError("The message is too large.")
    return size


def unpack(body: bytes) -> Any:
    """Decode a message's body into plain data."""
    return msgpack.unpackb(body, unicode_errors="surrogatepass")


def typed(value: Any, kind: Any) -> Any:
    """Builds the annotated type `kind` from plain data. Raises `ValueError` if it does not fit."""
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
