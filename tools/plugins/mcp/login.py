"""OAuth for remote MCP servers. The SDK does the protocol, and refreshes under its own lock."""

import asyncio
import secrets
from pathlib import Path

from mcp.client import oauth

from tools.connections.oauth import FOLDER
from tools.interface import ToolError
from tools.plugins.entries import McpEntry
from tools.support import redaction, revocations
from tools.support.loopback import Loopback, Visit


class _Store(oauth.FileOAuthStore):
    """The SDK's token store, extended to register each token for redaction when it is read."""

    async def get(self, key: oauth.StoreKey) -> str | None:
        value = await super().get(key)
        if value and key.kind == "tokens":
            tokens = oauth.StoredTokens.model_validate_json(value).tokens
            if tokens and not redaction.is_own_secret(tokens.access_token):
                redaction.guard_tokens(tokens.access_token, tokens.refresh_token)
        return value


def command(plugin: str) -> str:
    """Return the command with which the operator logs in to this plugin."""
    return f"sayso plugins login {plugin}"


def has_own_header(entry: McpEntry) -> bool:
    """Whether the entry sets an Authorization header, which takes the place of OAuth."""
    return "authorization" in map(str.lower, entry.headers)


async def stored(entry: McpEntry, home: Path) -> oauth.UserAuth | None:
    """Return the operator's saved login, if any. It refreshes itself, and opens no browser."""
    if has_own_header(entry) or not await asyncio.to_thread(_folder(home).exists):
        return None
    auth = _auth(entry.url, home)
    return auth if await auth.get_tokens() else None


async def report_revoked(auth: oauth.UserAuth, plugin: str) -> None:
    """Report that this plugin's login no longer works, with the command to renew it."""
    if tokens := await auth.get_tokens():
        await revocations.report(tokens.access_token, plugin, command(plugin))


async def log_in(entry: McpEntry, home: Path, visit: Visit) -> None:
    """Log in through the operator's browser and save the tokens. Raises `ToolError`."""
    if entry.command or not entry.url:
        raise ToolError("Only an MCP server with a URL has a login.")
    if has_own_header(entry):
        raise ToolError("Its entry has an Authorization header. Take that out first.")
    (home / FOLDER).mkdir(mode=0o700, exist_ok=True)
    auth = _auth(entry.url, home)
    session = secrets.token_hex(16)
    try:
        async with Loopback.open() as loopback:
            request = await auth.start_authorization(
                session_id=session, redirect_uri=loopback.origin + "/{issuer_hash}/callback"
            )
            answer = await loopback.answer(request.url, request.state, visit)
        await auth.finish_authorization(answer, session_id=session)
    except oauth.PreRegistrationRequiredError:
        raise ToolError(
            'This server lets no new client register. Put a token in its entry\'s "headers".'
        ) from None
    except oauth.OAuthError as error:
        raise ToolError(f"The login failed: {error}") from None


def _auth(url: str, home: Path) -> oauth.UserAuth:
    store = _Store(_folder(home), encryption_key=None)
    return oauth.OAuthApp("Sayso", store=store).auth(url, user_id="operator")


def _folder(home: Path) -> Path:
    return home / FOLDER / "mcp"
