"""Questions to Slack that disturb no running bot."""

import re

from bot.chat.platform import Finding, PlatformError
from bot.platforms.slack import MANIFEST
from bot.platforms.slack.api import Api, WrongToken


async def findings(api: Api) -> list[Finding]:
    try:
        me, scopes = await api.log_in()
        await api.socket_url()  # A socket would take a share of the events, but its URL does not.
    except WrongToken:
        raise
    except PlatformError as error:
        found = f"Slack cannot be reached ({error})."
        return [Finding("Tokens", "FAILED", found, "Check SLACK_API_URL and HTTPS_PROXY.")]
    tokens = Finding("Tokens", "ok", f"@{me['user']} in {me['team']}")
    if missing := [scope for scope in _needed_scopes() if scope not in scopes]:
        remedy = f"Paste {MANIFEST} under the app's App Manifest, and install the app again."
        return [tokens, Finding("Scopes", "FAILED", f"Missing: {', '.join(missing)}", remedy)]
    return [tokens, Finding("Scopes", "ok", "The app has all that it needs.")]


def _needed_scopes() -> list[str]:
    listed = MANIFEST.read_text().partition(" bot: [")[2].partition("]")[0]
    return re.findall(r"[\w:.]+", listed)
