"""The console's two cookies, the sign-in and a notice for the next page, and the forms' token."""

import base64
import hmac
from typing import Literal, NamedTuple, cast

from aiohttp import web

from storage.sign_ins import SIGN_IN_DAYS
from tools.support.credentials import matches

SIGN_IN, NOTICE = "sayso_sign_in", "sayso_notice"
LONGEST_NOTICE = 700  # Characters. A cookie holds 4,096 bytes.

Tone = Literal["good", "info", "warning", "danger"]


class Notice(NamedTuple):
    words: str
    tone: Tone


def token_in(request: web.Request) -> str:
    token = request.cookies.get(SIGN_IN, "")
    return token if token.isascii() else ""


def set_token(response: web.StreamResponse, token: str, is_https: bool) -> None:
    # A `Strict` cookie would stay behind on a link from a chat, or on the return from OAuth.
    seconds = SIGN_IN_DAYS * 86400
    response.set_cookie(
        SIGN_IN, token, max_age=seconds, httponly=True, samesite="Lax", secure=is_https
    )


def clear_token(response: web.StreamResponse) -> None:
    response.del_cookie(SIGN_IN)


def form_token(token: str) -> str:
    """Derive the forms' token from the sign-in's, so that any process can check it."""
    return _signature(token, "form")


def is_form_token(given: str, token: str) -> bool:
    return matches(given, form_token(token))


def set_notice(response: web.StreamResponse, token: str, notice: Notice) -> None:
    """The notice is signed, since any other service on this host can set cookies too."""
    words = base64.urlsafe_b64encode(notice.words[:LONGEST_NOTICE].encode()).decode()
    content = f"{notice.tone}.{words}"
    value = f"{content}.{_signature(token, content)}"
    response.set_cookie(NOTICE, value, max_age=60, httponly=True, samesite="Lax")


def notice_in(request: web.Request, token: str) -> Notice | None:
    content, _dot, signature = request.cookies.get(NOTICE, "").rpartition(".")
    if "." not in content or not matches(signature, _signature(token, content)):
        return None
    tone, _dot, words = content.partition(".")
    return Notice(base64.urlsafe_b64decode(words).decode(), cast(Tone, tone))


def clear_notice(response: web.StreamResponse) -> None:
    response.del_cookie(NOTICE)


def _signature(token: str, content: str) -> str:
    return hmac.digest(token.encode(), content.encode(errors="replace"), "sha256").hex()
