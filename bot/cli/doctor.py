"""`sayso doctor`: prints the doctor's findings as a table."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from bot import settings as configuration
from bot.chat.platform import Finding
from bot.runtime import doctor
from bot.settings import SettingsError
from tools.support.redaction import redact

COLOURS = {"ok": "green", "warning": "yellow", "FAILED": "red"}


async def examine() -> bool:
    """Run every check and print a table of findings. Return whether nothing failed."""
    try:
        findings = await doctor.findings(configuration.load())
    except SettingsError as error:
        findings = [Finding("Settings", "FAILED", str(error), "Correct it: see docs/settings.md.")]
    table = Table("Check", "Result", "Found", "Remedy", show_lines=True)
    for column in table.columns:
        column.overflow = "fold"
    for name, verdict, found, remedy in findings:
        table.add_row(
            Text(name), Text(verdict, COLOURS[verdict]), Text(redact(found)), Text(remedy)
        )
    console = Console()
    Console(width=console.width if console.is_terminal else 200).print(table)
    return all(finding.verdict != "FAILED" for finding in findings)
