"""Reads a request's key and body."""

import asyncio

from aiohttp import web

from bot.chat.scripts import Reason, Unanswered
from bot.platforms.api import parse
from tools.support.credentials import bearer_token

LARGEST_BODY = 20 << 20  # Bytes. Clients resend earlier pictures with each message.


def secret_of(request: web.Request) -> str:
    if not (secret := bearer_token(request.headers)):
        raise Unanswered(Reason.WRONG_KEY, "Send a key, as 'Authorization: Bearer <key>'.")
    return secret


async def completion(request: web.Request) -> parse.Completion:
    """Read and parse the body. Call this only once the key has been checked."""
    try:
        body = await request.clone(client_max_size=LARGEST_BODY).read()
    except web.HTTPRequestEntityTooLarge:
        words = f"A request may have {LARGEST_BODY >> 20} MB."
        raise Unanswered(Reason.TOO_LARGE, words) from None
    return await asyncio.to_thread(parse.completion, body, request.headers)
