"""Serves `POST /hooks/<name>`: checks a delivery's proof, and answers once it is committed."""

import asyncio
import hashlib
import hmac
import logging

from aiohttp import web

from bot.agent.budgets import Budgets
from bot.approval.hook_entries import STANDARD_PREFIX, Hook
from bot.approval.policy import Policy
from bot.services import hook_bodies, hooks
from bot.services.errors import Refusal
from bot.services.hooks import Acceptance
from storage import Db, Store, hook_deliveries
from tools.support.credentials import bearer_token, matches
from tools.support.redaction import scrub

log = logging.getLogger(__name__)

LARGEST_BODY = 1 << 20
ID_HEADERS = ("webhook-id", "X-GitHub-Delivery", "Idempotency-Key")
IDLE_SECONDS, BUSY_SECONDS = 1.0, 0.05  # How often the queue is looked at.
NO_PROOF = (
    "The proof is missing or wrong. Send the hook's secret as Authorization: Bearer, or sign with "
    "it as GitHub or Standard Webhooks do. A signed timestamp must be within five minutes of now."
)


class HookServer:
    """Takes deliveries in, and keeps their queue moving. Any number of processes may run one."""

    def __init__(self, store: Store, policy: Policy, budgets: Budgets) -> None:
        self._store, self._policy, self._budgets = store, policy, budgets

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/hooks/{name}", self._receive)]

    async def start(self) -> None:
        """Take up the hooks of the settings. The roles must be in place by now."""
        await self._store.write(hooks.apply, self._policy)
        for fault in await self._store.read(hooks.faults, self._policy.hooks.values()):
            log.error("%s The hook refuses all deliveries.", fault)

    async def run(self) -> None:
        """Hand the waiting deliveries to their chats, until this is cancelled."""
        while True:
            is_busy = False
            try:
                waiting = (
                    await self._store.read(hook_deliveries.counts) if self._policy.hooks else {}
                )
                if waiting:
                    is_busy = await self._store.write(hooks.hand_over, self._policy, self._budgets)
            except Exception:
                log.exception("The hooks' deliveries could not be handed over, and still wait.")
            await asyncio.sleep(BUSY_SECONDS if is_busy else IDLE_SECONDS)

    async def _receive(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        if name not in self._policy.hooks:
            raise web.HTTPNotFound(text="There is no such hook.")
        body = await request.clone(client_max_size=LARGEST_BODY).read()
        # A reload may have changed the hook while a slow body arrived.
        hook = self._policy.hooks.get(name)
        if not hook or not _has_proof(request, body, hook):
            raise web.HTTPUnauthorized(text=NO_PROOF, headers={"WWW-Authenticate": "Bearer"})
        if request.headers.get("X-GitHub-Event") == "ping":
            if fault := await self._store.read(hooks.fault_of, hook):
                raise web.HTTPForbidden(text=fault)
            return web.Response(text="The hook is ready.")
        ids, text = _ids(request, body, hook), await _text_of(request, body)
        try:
            acceptance = await self._store.write(self._accept, hook, ids, text)
        except Refusal as refusal:
            raise web.HTTPForbidden(text=str(refusal)) from None
        if acceptance == Acceptance.TOO_MANY:
            raise web.HTTPTooManyRequests(
                text=f"A hook takes {hooks.RATE} deliveries in {hooks.RATE_SECONDS} seconds, and "
                f"at most {hooks.MOST_WAITING} may wait.",
                headers={"Retry-After": str(hooks.RATE_SECONDS)},
            )
        if acceptance == Acceptance.REPEAT:
            return web.Response(text="This delivery was accepted before.")
        return web.Response(status=202, text="Accepted.")

    def _accept(self, db: Db, hook: Hook, ids: list[str], text: str) -> Acceptance:
        """A delivery that need not wait reaches its chat in the commit that accepts it."""
        acceptance = hooks.accept(db, hook, ids, text)
        if acceptance == Acceptance.ACCEPTED:
            hooks.hand_over(db, self._policy, self._budgets)
        return acceptance


def _has_proof(request: web.Request, body: bytes, hook: Hook) -> bool:
    """Whether the sender knows the hook's secret. Each comparison takes constant time."""
    secret = hook.secret.get_secret_value()
    token = bearer_token(request.headers)
    return (
        (bool(token) and matches(token, secret))
        or _has_github_signature(request, body, secret)
        or _has_standard_signature(request, body, secret)
    )


def _has_github_signature(request: web.Request, body: bytes, secret: str) -> bool:
    given = request.headers.get("X-Hub-Signature-256", "")
    return bool(given) and matches(
        given, f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
    )


def _has_standard_signature(request: web.Request, body: bytes, secret: str) -> bool:
    if not secret.startswith(STANDARD_PREFIX):
        return False
    from standardwebhooks import Webhook, WebhookVerificationError

    try:
        Webhook(secret).verify(body, dict(request.headers), json_parse=False)
    except (WebhookVerificationError, UnicodeError):  # The second is for a header that is no text.
        return False
    return True


def _ids(request: web.Request, body: bytes, hook: Hook) -> list[str]:
    """Return the hashes by which a repeat of this delivery is known.

    GitHub does not sign its id, so anybody who saw a delivery could send it again under another.
    There the signed body is an id too.
    """
    given = next(filter(None, map(request.headers.get, ID_HEADERS)), None)
    ids = [b"id " + given.encode(errors="surrogateescape")] if given else []
    if _has_github_signature(request, body, hook.secret.get_secret_value()):
        ids.append(b"body " + body)
    return [hashlib.sha256(one).hexdigest() for one in ids]


async def _text_of(request: web.Request, body: bytes) -> str:
    """Return the body as text. GitHub names its event only in a header, so that is added."""
    charset = request.charset or "utf-8"
    try:
        text = await asyncio.to_thread(hook_bodies.readable, body, request.content_type, charset)
    except (LookupError, UnicodeError):
        raise web.HTTPUnsupportedMediaType(text="The body's charset is not known.") from None
    event = scrub(request.headers.get("X-GitHub-Event", ""))[:100]
    return f"GitHub event: {event}\n{text}" if event else text
