"""The two OAuth flows that get a login's first tokens: a device code, and a browser."""

import asyncio
import base64
import hashlib
import secrets
import time
from collections.abc import Callable, Mapping

import pydantic
from yarl import URL

from tools.connections.oauth import Client, Issued, Refusal, post
from tools.connections.providers import OAuth
from tools.interface import ToolError
from tools.support.http import Http
from tools.support.loopback import Loopback, Visit

SLOWER_SECONDS = 5.0  # Added to the pause whenever the provider says slow_down.


class DeviceCode(pydantic.BaseModel):
    device_code: str
    user_code: str
    verification_uri: str
    expires_in: float
    interval: float = 5


async def by_device_code(
    oauth: OAuth, client: Client, http: Http, show: Callable[[DeviceCode], None]
) -> Issued:
    """Show a code to type into a browser anywhere, and poll until it is typed (RFC 8628)."""
    asked = {"client_id": client.id, "scope": oauth.scope}
    code = await post(http, oauth.start_url, asked, DeviceCode)
    show(code)
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:device_code",
        "device_code": code.device_code,
    }
    pause, deadline = code.interval, time.monotonic() + code.expires_in
    while time.monotonic() < deadline:
        await asyncio.sleep(pause)
        try:
            return _lasting(await client.ask(http, form))
        except Refusal as refusal:
            if refusal.code == "slow_down":
                pause += SLOWER_SECONDS
            elif refusal.code != "authorization_pending":
                raise
    raise ToolError("The code was not entered in time.")


class Started(pydantic.BaseModel):
    """An authorization code flow with PKCE (RFC 7636) that waits for the browser's answer."""

    link: str
    redirect_uri: str
    verifier: str = pydantic.Field(repr=False)


def start(oauth: OAuth, client: Client, user: str, redirect_uri: str, state: str) -> Started:
    verifier = secrets.token_urlsafe(64)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
    link = URL(oauth.start_url).update_query(
        response_type="code",
        client_id=client.id,
        redirect_uri=redirect_uri,
        scope=oauth.scope,
        state=state,
        code_challenge=challenge.decode().rstrip("="),
        code_challenge_method="S256",
        login_hint=user,
        **oauth.parameters,
    )
    return Started(link=str(link), redirect_uri=redirect_uri, verifier=verifier)


async def finish(started: Started, client: Client, answer: Mapping[str, str], http: Http) -> Issued:
    """Exchange the code in the redirect's query for tokens. The caller has checked its state."""
    if "code" not in answer:
        raise Refusal(answer.get("error", "no"), answer.get("error_description", ""))
    form = {
        "grant_type": "authorization_code",
        "code": answer["code"],
        "redirect_uri": started.redirect_uri,
        "code_verifier": started.verifier,
    }
    return _lasting(await client.ask(http, form))


async def in_browser(oauth: OAuth, client: Client, user: str, http: Http, visit: Visit) -> Issued:
    """Run the whole flow, redirecting to loopback."""
    state = secrets.token_urlsafe(32)
    async with Loopback.open(oauth.redirect_host) as loopback:
        started = start(oauth, client, user, loopback.origin, state)
        answer = URL(await loopback.answer(started.link, state, visit)).query
    return await finish(started, client, answer, http)


def _lasting(issued: Issued) -> Issued:
    """Insist on a refresh token."""
    if not issued.refresh_token:
        raise ToolError("The provider gave no refresh token, so the login would soon end.")
    return issued
