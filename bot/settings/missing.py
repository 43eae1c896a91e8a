"""What Sayso could do if it were set up, and how an admin sets it up."""

from typing import NamedTuple

from bot.settings import Settings
from tools.i18n import N_

CONNECT = N_("write /connect to Sayso in private, or run sayso connect and restart Sayso")
SET_SQL_URL = N_("set SAYSO_SQL_URL in Sayso's .env file, then restart Sayso")


class Missing(NamedTuple):
    """A feature that is not set up, and how to set it up. Pass both to `_()` to translate them."""

    what: str
    how: str


def not_set_up(settings: Settings) -> list[Missing]:
    """List the optional features that these settings leave out."""
    parts = {
        Missing(N_("sending mail"), CONNECT): settings.smtp_url,
        Missing(N_("reading mail"), CONNECT): settings.imap_url,
        Missing(N_("calendar"), CONNECT): settings.caldav_url,
        # With a mail server alone, Sayso keeps an address book itself.
        Missing(N_("contacts"), CONNECT): settings.carddav_url or settings.smtp_url,
        Missing(N_("business database"), SET_SQL_URL): settings.sql_url,
    }
    return [part for part, setting in parts.items() if not (setting or _by_graph(part, settings))]


def _by_graph(part: Missing, settings: Settings) -> bool:
    """Microsoft Graph gives everything that `sayso connect` can set up."""
    return bool(settings.graph_url) and part.how == CONNECT


def by_remedy(missing: list[Missing]) -> dict[str, list[str]]:
    """Group the missing features by the step that sets them up."""
    return {how: [part.what for part in missing if part.how == how] for _what, how in missing}
