"""The command line. Heavy imports wait until a command needs them."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from bot.app import App
    from bot.settings import Settings

cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@cli.callback(invoke_without_command=True)
def sayso(context: typer.Context) -> None:
    """A Telegram assistant that can act, and acts only on somebody's say-so."""
    if context.invoked_subcommand is None:
        run()


@cli.command()
def run() -> None:
    """Start the bot. This is what `sayso` alone does."""
    settings = _settings(telegram=True)
    from bot.telegram.service import serve

    _serve(settings, "run", serve)


@cli.command()
def chat() -> None:
    """Talk to the assistant here, as an admin. It needs no Telegram token."""
    settings = _settings(telegram=False)
    from bot import logs
    from bot.terminal import Terminal

    logs.configure("warning" if settings.log_level == "info" else settings.log_level)
    _serve(settings, "chat", lambda app: Terminal(app).serve())


@cli.command()
def audit(
    format: Annotated[Literal["csv", "json"], typer.Option(case_sensitive=False)] = "csv",
) -> None:
    """Print every request, decision and outcome."""
    from bot.audit_file import export
    from bot.settings import load

    asyncio.run(export(load().store_url, format, sys.stdout))


@cli.command(
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    add_help_option=False,
)
def plugins() -> None:
    """List, find, add, remove and test plugins."""
    from bot import plugins_cli

    plugins_cli.cli(sys.argv[sys.argv.index("plugins") + 1 :], prog_name="sayso plugins")


def main() -> None:
    os.umask(0o077)
    try:
        cli()
    except Exception as error:
        from bot.settings import SettingsError
        from storage import StoreError
        from tools.plugins.plugin import Broken
        from tools.secrets import redact

        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, SettingsError | StoreError | Broken):
            sys.exit(redact(str(error)))
        import traceback

        sys.exit(redact("".join(traceback.format_exception(error))))


def _settings(telegram: bool) -> "Settings":
    from bot import logs
    from bot.settings import SettingsError, load

    settings = load()
    if missing := settings.missing(telegram):
        if not sys.stdin.isatty():
            raise SettingsError(
                f"Not set: {', '.join(missing)}. Run sayso in a terminal to be asked, or put "
                f"them in the environment or in {settings.home / '.env'}"
            )
        from bot.first_run import interview

        settings = interview(settings, missing)
    logs.configure(settings.log_level)
    return settings


def _serve(settings: "Settings", name: str, serve: "Callable[[App], Awaitable[None]]") -> None:
    import filelock

    from bot.app import App
    from storage import StoreError

    async def until_stopped() -> None:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task
        for stop in (signal.SIGINT, signal.SIGTERM):
            with contextlib.suppress(NotImplementedError):  # Windows has no such handlers.
                loop.add_signal_handler(stop, task.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            async with App.open(settings) as app:
                await serve(app)

    try:
        # A second process would take this one's running calls for interrupted ones.
        with filelock.FileLock(settings.home / f"{name}.lock", blocking=False):
            asyncio.run(until_stopped())
    except filelock.Timeout:
        raise StoreError(f"Another `sayso {name}` is already using {settings.home}.") from None
