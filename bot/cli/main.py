"""The command line. Heavy imports wait until a command needs them."""

import asyncio
import gc
import os
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from bot.runtime.app import App
    from bot.settings import Settings

cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@cli.callback(invoke_without_command=True)
def sayso(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A chat assistant that can act, and acts only on somebody's say-so."""
    if version:
        from importlib import metadata

        print("sayso", metadata.version("sayso"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        run()


@cli.command()
def run() -> None:
    """Start the bot. This is what `sayso` alone does."""
    settings = _settings(needs_platform=True)
    from bot.runtime import platforms, process
    from bot.runtime.service import serve

    process.serve(settings, "run", platforms.configured, serve)


@cli.command()
def worker(
    listen: Annotated[str, typer.Option(help="host:port for /healthz and /metrics.")] = "",
) -> None:
    """Add capacity to a bot whose store is on PostgreSQL."""
    settings = _settings(needs_platform=True)
    from bot.runtime import platforms, process
    from bot.runtime.service import serve
    from bot.settings import SettingsError
    from bot.settings.kinds import host_and_port
    from storage.engine.store import is_shared

    if not is_shared(settings.store_url):
        raise SettingsError("A worker needs SAYSO_DATABASE_URL to name a PostgreSQL database.")
    try:  # A worker ignores SAYSO_LISTEN, since the bot may hold that port on this machine.
        settings.listen = host_and_port(listen) if listen else None
    except ValueError as error:
        raise SettingsError(f"--listen {error}.") from None
    process.serve(settings, "worker", platforms.configured, lambda app: serve(app, only_work=True))


@cli.command()
def chat() -> None:
    """Talk to the assistant here, as an admin. It needs no platform's token."""
    settings = _settings(needs_platform=False)
    from bot import logs
    from bot.platforms.terminal import OPERATOR, Terminal
    from bot.runtime import process, service
    from storage import people
    from storage.values import Role

    logs.configure("warning" if settings.log_level == "info" else settings.log_level)

    async def serve(app: "App") -> None:
        operator = await app.store.write(people.meet, OPERATOR)
        await app.store.write(people.change, operator.id, role=Role.ADMIN)
        await service.serve_alone(app)

    process.serve(settings, "chat", lambda *_: [Terminal(settings.home)], serve)


@cli.command()
def console(
    person: Annotated[str, typer.Option("--for", help="Whom it signs in: an id, or @name.")] = "",
) -> None:
    """Print a one-time link to the web console, by default for the first admin."""
    from bot.cli.console import print_link
    from bot.settings import load

    asyncio.run(print_link(load(), person))


@cli.command()
def ask(
    words: Annotated[list[str], typer.Argument(help="Standard input is attached as data.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print `answer` and `requests`.")] = False,
) -> None:
    """Ask one question as the first admin, and print the answer. It decides no request."""
    gc.disable()  # Imports make no garbage, and collecting meanwhile slows the start.
    from bot import logs
    from bot.cli.ask import ask
    from bot.settings import SettingsError, load

    gc.freeze()
    gc.enable()
    settings = load()
    if missing := settings.missing(False):
        raise SettingsError(f"Not set: {', '.join(missing)}. Run sayso in a terminal to be asked.")
    logs.configure("warning" if settings.log_level == "info" else settings.log_level)
    ask(settings, " ".join(words), as_json)


@cli.command(
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    add_help_option=False,
)
def keys(context: typer.Context) -> None:
    """Add, list and revoke the keys of the API."""
    from bot.cli import keys

    keys.cli(context.args, prog_name="sayso keys")


@cli.command()
def audit(
    filters: Annotated[list[str] | None, typer.Argument(help="As for /audit.")] = None,
    format: Annotated[Literal["csv", "json"], typer.Option(case_sensitive=False)] = "csv",
    month: Annotated[str | None, typer.Option(help="Such as 2027-01 or January, in UTC.")] = None,
    person: Annotated[str | None, typer.Option(help="A name or an id.")] = None,
    tool: Annotated[str | None, typer.Option(help="Such as send_email.")] = None,
) -> None:
    """Print every request, decision and outcome."""
    from bot.cli.audit import export
    from bot.services.audit_filters import Unclear
    from bot.settings import load

    options = {"month": month, "person": person, "tool": tool}
    named = {kind: words for kind, words in options.items() if words is not None}
    try:
        asyncio.run(export(load().store_url, format, sys.stdout, " ".join(filters or []), named))
    except Unclear as unclear:
        typer.echo(str(unclear), err=True)
        raise typer.Exit(2) from None


@cli.command(
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    add_help_option=False,
)
def plugins() -> None:
    """List, find, add, remove and test plugins."""
    from bot.cli import plugins

    plugins.cli(sys.argv[sys.argv.index("plugins") + 1 :], prog_name="sayso plugins")


@cli.command()
def connect(
    address: Annotated[str, typer.Argument(help="By default, it is asked for.")] = "",
    person: Annotated[
        str | None, typer.Option("--for", help="Whose own it is: an id, or @name.")
    ] = None,
    name: Annotated[str, typer.Option(help="By default, it comes from the address.")] = "",
    env_file: Annotated[
        Path | None, typer.Option(help="Read the logins from a file like .env, and ask nothing.")
    ] = None,
    new_key: Annotated[
        bool, typer.Option("--new-key", help="Go on though the connections' key is lost.")
    ] = False,
) -> None:
    """Connect a mailbox, with its calendar and contacts: one person's own, or else `main`."""
    from bot import logs
    from bot.cli.connect import connect
    from bot.cli.connect_for import connect_for
    from bot.settings import SettingsError, load

    logs.configure("error")
    if person is not None:
        connect_for(load(), person, address, name, env_file, new_key)
    elif name or env_file or new_key:
        raise SettingsError("--name, --env-file and --new-key need --for, to say whose it is.")
    else:
        connect(load(), address)


@cli.command()
def doctor() -> None:
    """Check the settings and every service. It disturbs no running bot."""
    from bot import logs
    from bot.cli.doctor import examine

    logs.configure("critical")
    raise typer.Exit(not asyncio.run(examine()))


@cli.command()
def backup(
    file: Annotated[
        Path | None, typer.Argument(help="By default, a dated file in the home.")
    ] = None,
    everything: Annotated[
        bool,
        typer.Option("--all", help="Add the settings, rules, plugins and keys, in a zip file."),
    ] = False,
) -> None:
    """Write one consistent moment of the store to a SQLite file. The bot may be running."""
    from bot.settings import load
    from storage.engine import backups as copying

    settings = load()
    name = time.strftime("sayso-%Y%m%d-%H%M%S") + (".zip" if everything else ".db")
    target = file or settings.home
    target = target / name if target.is_dir() else target
    if everything:
        from bot.cli.backups import back_up_all

        back_up_all(settings, target)
        warning = "This backup holds secrets: passwords, tokens and keys. Keep it private."
        print(warning, file=sys.stderr)
    else:
        asyncio.run(copying.backup(settings.store_url, target))
    print(target)


@cli.command()
def restore(file: Annotated[Path, typer.Argument(help="What sayso backup wrote.")]) -> None:
    """Put a backup in place, and keep what it replaces. The bot must be stopped."""
    from bot.cli import backups
    from storage.engine.safety_copies import DAYS

    if kept := backups.restore(file):
        print(f"What it replaced is in {kept}. Sayso deletes the store there after {DAYS} days.")
    print(f"Restored {file}. You can start Sayso.")


@cli.command()
def move(
    url: Annotated[str, typer.Argument(help="By default, SAYSO_DATABASE_URL.")] = "",
    source: Annotated[
        Path | None, typer.Option("--from", help="By default, the home's sayso.db.")
    ] = None,
) -> None:
    """Copy a SQLite store, or a backup, into an empty PostgreSQL database."""
    from bot.runtime import process
    from bot.settings import load
    from storage.engine import backups as copying

    settings = load()
    source = source or settings.home / "sayso.db"
    with process.all_stopped(source):
        counts = asyncio.run(copying.move(source, url or settings.store_url))
    print("Copied:", ", ".join(f"{count} {table}" for table, count in counts.items() if count))
    print(f"Start Sayso with SAYSO_DATABASE_URL set. Do not run it on {source} again.")
    if counts["connections"] and not settings.secret_key:
        print(
            "People's connections need secret.key. On other machines, set SAYSO_SECRET_KEY to it."
        )


def main() -> None:
    """Run the command line. An expected error prints one message, and no error prints a secret."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        # Restart in UTF-8 mode, or settings, file names and output would be limited to ASCII.
        arguments = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, os.environ | {"PYTHONUTF8": "1"})
    os.umask(0o077)
    try:
        cli()
    except Exception as error:
        from bot.settings import SettingsError
        from storage import StoreError
        from tools.plugins.plugin import Broken
        from tools.support.redaction import redact

        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, SettingsError | StoreError | Broken):
            sys.exit(redact(str(error)))
        import traceback

        sys.exit(redact("".join(traceback.format_exception(error))))


def _leave_at_once_on_a_stop() -> None:
    """Exit immediately on SIGINT or SIGTERM, until the bot installs its own handlers.

    Raising `SystemExit` is not enough: during an import, Python may only print the exception.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))


def _settings(needs_platform: bool) -> "Settings":
    """Load the settings and set up logging. In a terminal, ask for any that are missing."""
    gc.disable()  # Imports make no garbage, and collecting meanwhile costs a tenth of the start.
    _leave_at_once_on_a_stop()
    from bot import logs
    from bot.settings import SettingsError, load

    settings = load()
    missing = settings.missing(needs_platform)
    if missing and not (needs_platform and settings.wants_console):  # The console asks for them.
        if not sys.stdin.isatty():
            raise SettingsError(
                f"Not set: {', '.join(missing)}. Run sayso in a terminal to be asked, or put "
                f"them in the environment or in {settings.home / '.env'}"
            )
        from bot.cli.first_run import interview

        # Stop by an exception here, so that a hidden prompt turns the terminal's echo back on.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        settings = interview(settings, missing)
        _leave_at_once_on_a_stop()
    logs.configure(settings.log_level, settings.log_format == "json")
    return settings
