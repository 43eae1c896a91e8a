"""Starts `sayso run` quickly, as a fork of an interpreter that has done the imports."""

import multiprocessing
import os
import sys

# Imports are most of a start. A module that is missing here only makes each round longer.
PRELOADED = [
    "bot.cli.main",
    "bot.console.application",
    "bot.console.pages",
    "bot.console.site",
    "bot.platforms.api.platform",
    "bot.platforms.matrix.platform",
    "bot.platforms.telegram.platform",
    "bot.runtime.console",
    "bot.runtime.process",
    "bot.runtime.service",
    "aiosqlite",
    "babel.dates",
    "babel.messages.pofile",
    "email_validator",
    "jsonschema",
    "openai",
    "openai.resources.chat",
]


def start(env):
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(PRELOADED)
    process = forks.Process(target=_run, args=[env], daemon=True)
    process.start()
    return process


def _run(env):
    from bot.cli.main import main

    os.environ.update(env)
    sys.argv = ["sayso", "run"]
    main()
