"""Turns the options in a database URL, as hosting providers write them, into the driver's own."""

import json
import os
import ssl
from pathlib import Path
from typing import Any

import sqlalchemy

from tools import ToolError

# These options control other clients' pools and conversions, and mean nothing here.
IGNORED = {"pgbouncer", "connectionlimit", "pooltimeout", "supa", "reconnect", "autoreconnect"}
IGNORED |= {"parsetime", "servertimezone", "useunicode", "characterencoding", "uselibpqcompat"}
# These are libpq's TLS modes, from the weakest to the strictest.
MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
MODE_NAMES = {mode.replace("-", ""): mode for mode in MODES} | {
    "disabled": "disable",
    "preferred": "prefer",
    **dict.fromkeys(("required", "noverify", "skipverify", "acceptinvalidcerts"), "require"),
    **dict.fromkeys(("verifyidentity", "strict"), "verify-full"),
}
# Each of these options asks for one mode when it is true, and for another when it is false.
SWITCHES = {
    **dict.fromkeys(("sslmode", "sslaccept", "ssl", "tls"), ("verify-full", "disable")),
    "usessl": ("require", "disable"),
    "requiressl": ("require", "disable"),
    "ssldisabled": ("disable", "prefer"),
    "sslverifycert": ("verify-ca", "prefer"),
    "verifyservercertificate": ("verify-ca", "prefer"),
    "sslverifyidentity": ("verify-full", "prefer"),
    "sslcheckhostname": ("verify-full", "prefer"),
}
TRUE, FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
# The other TLS options are mapped to libpq's names, where it has them.
TLS_OPTIONS = {name: name for name in ("sslrootcert", "sslcert", "sslkey", "sslpassword")} | {
    "sslca": "sslrootcert",
    "sslkeypassword": "sslpassword",
    "sslcapath": "sslcapath",
    "sslcipher": "sslcipher",
}


def for_postgres(url: sqlalchemy.URL) -> tuple[sqlalchemy.URL, dict[str, Any]]:
    """The URL without the options that need translating, and psycopg's arguments for those."""
    url, tls = _split(url)
    if schema := url.query.get("schema"):
        quoted = str(schema).replace('"', '""').replace("\\", "\\\\").replace(" ", "\\ ")
        options = f'{url.query.get("options", "")} -c search_path="{quoted}"'
        url = url.difference_update_query(["schema"]).update_query_dict({"options": options})
    has_authority = (
        "sslrootcert" in tls
        or {"PGSSLROOTCERT", "PGSERVICE"} & os.environ.keys()
        or "service" in url.query
        or Path("~/.postgresql/root.crt").expanduser().exists()
    )
    # The libpq that comes with psycopg does not know where this system keeps its authorities.
    if tls.get("sslrootcert") == "system":
        tls.setdefault("sslmode", "verify-full")
    if tls.get("sslmode") == "verify-full" and (
        not has_authority or tls.get("sslrootcert") == "system"
    ):
        tls["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    return url, tls


def for_mysql(url: sqlalchemy.URL) -> tuple[sqlalchemy.URL, dict[str, Any]]:
    """The URL without the options that need translating, and PyMySQL's arguments for those."""
    url, tls = _split(url)
    mode = tls.pop("sslmode", None)
    if mode == "disable":
        return url, {"ssl_disabled": True}
    if not tls and mode in (None, "allow", "prefer"):
        return url, {}  # PyMySQL then uses TLS if the server offers it.
    authority = tls.get("sslrootcert")
    folder = tls.get("sslcapath")
    try:
        context = ssl.create_default_context(
            cafile=None if authority == "system" else authority, capath=folder
        )
        if "sslcert" in tls:
            context.load_cert_chain(tls["sslcert"], tls.get("sslkey"), tls.get("sslpassword", ""))
        if "sslcipher" in tls:
            context.set_ciphers(tls["sslcipher"])
    except OSError as error:
        raise ToolError(f"A certificate or key in SAYSO_SQL_URL cannot be used: {error}") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # MySQL's self-made certificates fail it.
    if authority or folder:  # If the URL names an authority, the certificate is always checked.
        context.check_hostname = mode in (None, "verify-full") or authority == "system"
    elif mode not in ("verify-ca", "verify-full"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    # Otherwise the system's authorities count. They sign for anybody, so the name is checked too.
    return url, {"ssl": context}


def for_driver(url: sqlalchemy.URL, arguments: dict[str, Any]) -> dict[str, Any]:
    """All the keywords for the driver's `connect`: those that the URL gives, and `arguments`."""
    _positional, keywords = sqlalchemy.create_engine(url).dialect.create_connect_args(url)
    return {**keywords, "connect_timeout": 10, **arguments}


def _split(url: sqlalchemy.URL) -> tuple[sqlalchemy.URL, dict[str, str]]:
    """Take the TLS options out. Where several ask for a mode, the strictest holds."""
    tls = {}
    modes = []
    others = {}
    for name, values in url.normalized_query.items():
        plain = _plain(name)
        if plain in SWITCHES:
            modes += [_mode(name, value) for value in values]
        elif plain in TLS_OPTIONS:
            tls[TLS_OPTIONS[plain]] = values[-1]
        elif plain not in IGNORED:
            others[name] = url.query[name]
    if modes:
        tls["sslmode"] = max(modes, key=MODES.index)
    return url.set(query=others), tls


def _mode(name: str, value: str) -> str:
    """Translate an option's value into one of libpq's TLS modes."""
    plain = _plain(value)
    if plain in (*TRUE, *FALSE):
        when_true, when_false = SWITCHES[_plain(name)]
        return when_true if plain in TRUE else when_false
    if plain in MODE_NAMES:
        return MODE_NAMES[plain]
    try:  # Node.js drivers take ssl={"rejectUnauthorized":true}.
        return "require" if json.loads(value)["rejectUnauthorized"] is False else "verify-full"
    except (ValueError, TypeError, KeyError):
        raise ToolError(
            f"SAYSO_SQL_URL has an unknown value for {name}. Use sslmode with one of: "
            f"{', '.join(MODES)}."
        ) from None


def _plain(word: str) -> str:
    return word.lower().replace("-", "").replace("_", "")
