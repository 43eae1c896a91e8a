"""Checks where a request was sent, and which site sent it."""

from aiohttp import web
from yarl import URL

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def own_origins(request: web.Request, public: str) -> set[str]:
    """Return the origins that a form at this `Host` may come from. A foreign `Host` has none.

    That stops DNS rebinding, by which another site's name is made to lead to this machine.
    """
    address = URL(public)
    host = request.headers.get("Host", "").lower()
    try:
        given = URL.build(scheme=address.scheme, authority=host)
        # Some proxies leave the port out.
        if given.host == address.host and given.explicit_port in (None, address.port):
            return {public, f"http://{host}"} if given.host in LOOPBACK else {public}
    except ValueError:
        return set()
    # A tunnel may lead here from any port, and a proxy may put our own address in `Host`.
    return {public, f"http://{host}"} if given.host in LOOPBACK else set()
