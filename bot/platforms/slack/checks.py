"""Questions to Slack that disturb no running bot."""

import re

from bot.chat.platform import Finding, checking
from bot.platforms.slack import MANIFEST
from bot.platforms.slack.api import Api


async def findings(api: Api) -> list[Finding]:
    with checking("Slack", "SLACK_API_URL"):
        me, scopes = await api.log_in()
        await api.socket_url()  # A socket would take a share of the events, but its URL does not.
    tokens = Finding("Slack tokens", "ok", f"@{me['user']} in {me['team']}")
    if missing := [scope for scope in _needed_scopes() if scope not in scopes]:
        remedy = f"Paste {MANIFEST} under the app's App Manifest, and install the app again."
        return [tokens, Finding("Slack scopes", "FAILED", f"Missing: {', '.join(missing)}", remedy)]
    return [tokens, Finding("Slack scopes", "ok", "The app has all that it needs.")]


def _needed_scopes() -> list[str]:
    listed = MANIFEST.read_text().partition(" bot: [")[2].partition("]")[0]
    return re.findall(r"[\w:.]+", listed)
