"""Caches for work that Sayso does once as it starts, and that tests would repeat a thousand times.

Each cache holds only what would come out the same every time, so no test can see which ran before
it. A Sayso that a test starts as a process of its own takes none of these shortcuts.
"""

import asyncio
import contextlib
import copy
import difflib
import functools
import importlib.metadata
import inspect
import sys
from unittest import mock

from sqlalchemy.util import LRUCache

from storage import Store
from storage.engine import sqlite
from tools import declare


def create_tables(url):
    """Have Sayso set up a store, which tests can then copy."""

    async def open_and_close():
        async with Store.open(url):
            pass

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(open_and_close())


@contextlib.contextmanager
def taken():
    """Use the caches for as long as the block lasts."""
    with contextlib.ExitStack() as stack:
        for module, name, with_cache in (
            (declare, "_model", _cache_argument_models),
            (sqlite, "engine", _cache_statements),
            (difflib, "get_close_matches", _cache_close_matches),
            (importlib.metadata, "entry_points", _cache_entry_points),
        ):
            stack.enter_context(mock.patch.object(module, name, with_cache(getattr(module, name))))
        yield


def _cache_argument_models(make_model):
    """Build a built-in tool's pydantic model and schema once for each signature that it has."""
    models = {}

    def model_for(function, hints, notes):
        if not (function.__module__ or "").startswith("tools.builtin."):
            return make_model(function, hints, notes)
        key = repr((inspect.signature(function), hints, notes))
        if key not in models:
            model = models[key] = make_model(function, hints, notes)
            schema = functools.cache(model.model_json_schema)
            model.model_json_schema = lambda **options: copy.deepcopy(schema(**options))
        return models[key]

    return model_for


class _Statements:
    """Compiled SQL for all SQLite engines. SQLAlchemy's keys begin with the engine's own dialect."""

    def __init__(self):
        self._compiled = LRUCache(2000)

    def get(self, key):
        return self._compiled.get(key[1:])

    def __setitem__(self, key, statement):
        self._compiled[key[1:]] = statement


def _cache_statements(make_engine):
    statements = _Statements()

    def engine(url):
        made = make_engine(url)
        made.update_execution_options(compiled_cache=statements)
        return made

    return engine


def _cache_close_matches(find):
    """Each start compares every environment variable with every setting, to find misspellings."""
    cached = functools.lru_cache(1000)(find)

    def get_close_matches(word, possibilities, *arguments, **options):
        return list(cached(word, tuple(possibilities), *arguments, **options))

    return get_close_matches


def _cache_entry_points(find):
    """Read the installed packages once. A test that adds a package has another `sys.path`."""
    cached, usual_path = functools.cache(find), list(sys.path)
    return lambda **filters: (cached if sys.path == usual_path else find)(**filters)
