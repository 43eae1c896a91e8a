"""An OAuth provider that checks what the real ones check, and spends each refresh token."""

import asyncio
import base64
import hashlib
import secrets

import aiohttp
from aiohttp import web
from yarl import URL


class Provider:
    def __init__(self):
        self.url = ""
        self.access, self.refresh = set(), set()  # The tokens that are valid now.
        self.rotates, self.lifetime, self.declines, self.down = True, 3600, False, False
        self.waiting = ["authorization_pending", "slow_down"]  # Before a device code is entered.
        self.grants, self._codes = [], {}
        self.answering = asyncio.Event()
        self.answering.set()
        self.app = web.Application()
        self.app.router.add_get("/.well-known/oauth-authorization-server", self._metadata)
        self.app.router.add_post("/register", self._register)
        self.app.router.add_get("/authorize", self._authorize)
        self.app.router.add_post("/device", self._device)
        self.app.router.add_post("/token", self._token)

    def issue(self, with_refresh=True):
        issued = {
            "access_token": secrets.token_hex(),
            "token_type": "Bearer",
            "expires_in": self.lifetime,
        }
        self.access.add(issued["access_token"])
        if with_refresh:
            issued["refresh_token"] = secrets.token_hex()
            self.refresh.add(issued["refresh_token"])
        return issued

    def revoke(self):
        self.access.clear()
        self.refresh.clear()

    async def _metadata(self, request):
        paths = {"authorization": "authorize", "token": "token", "registration": "register"}
        return web.json_response(
            {f"{name}_endpoint": f"{self.url}/{path}" for name, path in paths.items()}
            | {
                "issuer": self.url,
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }
        )

    async def _register(self, request):
        return web.json_response(await request.json() | {"client_id": "ours"}, status=201)

    async def _authorize(self, request):
        self._codes[code := secrets.token_hex()] = asked = request.query
        answer = {"error": "access_denied"} if self.declines else {"code": code}
        raise web.HTTPFound(URL(asked["redirect_uri"]).with_query(state=asked["state"], **answer))

    async def _device(self, request):
        return web.json_response(
            {
                "device_code": "d",
                "user_code": "WDJB-MJHT",
                "verification_uri": self.url,
                "expires_in": 900,
                "interval": 0,
            }
        )

    async def _token(self, request):
        if self.down:
            return web.Response(status=503, text="Later")
        form = await request.post()
        self.grants.append(kind := form["grant_type"].rpartition(":")[2])
        if error := self._fault(kind, form):
            return web.json_response({"error": error}, status=400)
        if kind == "refresh_token" and self.rotates:
            self.refresh.remove(form["refresh_token"])
        await self.answering.wait()
        return web.json_response(self.issue(self.rotates or kind != "refresh_token"))

    def _fault(self, kind, form):
        if form["client_id"] != "ours":
            return "invalid_client"
        if kind == "device_code":
            return self.waiting.pop(0) if self.waiting else self.declines and "access_denied"
        if kind == "refresh_token":
            return form["refresh_token"] not in self.refresh and "invalid_grant"
        asked, digest = (
            self._codes.pop(form["code"]),
            hashlib.sha256(form["code_verifier"].encode()).digest(),
        )
        given = base64.urlsafe_b64encode(digest).decode().rstrip("="), form["redirect_uri"]
        return given != (asked["code_challenge"], asked["redirect_uri"]) and "invalid_grant"


async def browser_here(link):
    async with aiohttp.request("GET", link) as response:
        response.raise_for_status()
    return ""


async def browser_elsewhere(link):
    async with aiohttp.request("GET", link, allow_redirects=False) as response:
        return response.headers["Location"]
