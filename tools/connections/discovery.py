"""Finds a mail address's servers. It sends no password, and accepts no server without TLS."""

import asyncio
import contextlib
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import aiohttp
import courlan
import dns.asyncresolver
import dns.exception
from yarl import URL

from tools.connections import providers
from tools.connections.login import is_loopback
from tools.connections.providers import Servers, Service
from tools.interface import ToolError
from tools.support.http import Http, read_at_most

AUTOCONFIG_URLS = (
    "https://autoconfig.{domain}/mail/config-v1.1.xml?emailaddress={address}",
    "https://{domain}/.well-known/autoconfig/mail/config-v1.1.xml",
    "https://autoconfig.thunderbird.net/v1.1/{domain}",
)
WELL_KNOWN_URL = "https://{host}/.well-known/{protocol}"
SECONDS = 8
MOST_REDIRECTS = 5
MAIL_RECORDS = {
    Service.IMAP: {"_imaps": "imaps", "_imap": "imap"},
    Service.SMTP: {"_submissions": "smtps", "_submission": "smtp"},
}
NOT_FOUND = (aiohttp.ClientError, OSError, ValueError, ToolError, ElementTree.ParseError)


async def discover(address: str, http: Http) -> Servers:
    """Try the known providers, then autoconfig files, then the domain's DNS records."""
    domain = address.rpartition("@")[2].lower()
    if provider := providers.of_domain(domain):
        return provider.servers_for(address)
    mail = (
        await _autoconfig(domain, address, http)
        or await _by_exchanger(domain, address, http)
        or await _by_records(domain, address)
    )
    if Service.IMAP in mail and (provider := providers.of_server(mail[Service.IMAP])):
        return provider.servers_for(address) | mail
    services = (Service.CALDAV, Service.CARDDAV)
    found = await asyncio.gather(*(_dav(s.name.lower(), domain, http) for s in services))
    return mail | {s: url.with_user(address) for s, url in zip(services, found, strict=True) if url}


async def _autoconfig(domain: str, address: str, http: Http) -> Servers:
    for template in AUTOCONFIG_URLS:
        with contextlib.suppress(*NOT_FOUND):
            url = URL(template.format(domain=domain, address=quote(address, "")))
            _url, status, content = await _fetch("GET", url, http)
            if status == 200 and (servers := read_autoconfig(content, address)):
                return servers
    return {}


def read_autoconfig(content: bytes, address: str) -> Servers:
    """Read the first encrypted IMAP and SMTP servers from a Thunderbird autoconfig file."""
    name, _, domain = address.rpartition("@")
    placeholders = {"%EMAILADDRESS%": address, "%EMAILLOCALPART%": name, "%EMAILDOMAIN%": domain}

    def text(server: ElementTree.Element, tag: str) -> str:
        value = (server.findtext(tag) or "").strip()
        for placeholder, meant in placeholders.items():
            value = value.replace(placeholder, meant)
        return value

    servers: Servers = {}
    for server in ElementTree.fromstring(content).iterfind("emailProvider/*[@type]"):
        kind, security = server.attrib["type"], text(server, "socketType").upper()
        if (
            kind in ("imap", "smtp")
            and security in ("SSL", "STARTTLS")
            and text(server, "hostname")
        ):
            with contextlib.suppress(ValueError):
                url = URL.build(
                    scheme=f"{kind}s" if security == "SSL" else kind,
                    user=text(server, "username") or address,
                    host=text(server, "hostname"),
                    port=int(text(server, "port")),
                )
                # Parse it again as the settings will, since `build` accepts a bad port.
                servers.setdefault(Service[kind.upper()], URL(str(url)))
    return servers


async def provider_of(address: str) -> providers.Provider | None:
    """Find the known provider that takes this address's mail."""
    domain = address.rpartition("@")[2].lower()
    return providers.of_domain(domain) or providers.of_exchanger(await _exchanger(domain))


async def _exchanger(domain: str) -> str:
    records = await _records(domain, "MX")
    return _host(min(records, key=lambda record: record.preference).exchange) if records else ""


async def _by_exchanger(domain: str, address: str, http: Http) -> Servers:
    """Find the servers of the provider that the domain's MX record points to."""
    if not (host := await _exchanger(domain)):
        return {}
    if provider := providers.of_exchanger(host):
        return provider.servers_for(address)
    # Use the list of public suffixes, since anybody could own a name like autoconfig.co.uk.
    owner = courlan.extract_domain(f"https://{host}")
    return await _autoconfig(owner, address, http) if owner and owner != domain else {}


async def _by_records(domain: str, address: str) -> Servers:
    """Find the mail servers in the domain's SRV records (RFC 6186)."""
    servers: Servers = {}
    for service, schemes in MAIL_RECORDS.items():
        for label, scheme in schemes.items():
            if service not in servers and (server := await _server(label, domain)):
                with contextlib.suppress(ValueError):
                    servers[service] = URL(f"{scheme}://{server}").with_user(address)
    return servers


async def _dav(protocol: str, domain: str, http: Http) -> URL | None:
    """Find a DAV server (RFC 6764). Without a login, one answers with a listing or a 401."""
    host = await _server(f"_{protocol}s", domain)
    with contextlib.suppress(*NOT_FOUND):
        start = URL(WELL_KNOWN_URL.format(host=host or domain, protocol=protocol))
        for record in await _records(f"_{protocol}s._tcp.{domain}", "TXT") if host else ():
            if (said := b"".join(record.strings).decode()).startswith("path=/"):
                start = start.with_path(said.removeprefix("path="))
        url, status, _content = await _fetch("PROPFIND", start, http)
        if status in (207, 401):
            return url.with_user(None).with_query(None).with_fragment(None)
    return None


async def _fetch(method: str, url: URL, http: Http) -> tuple[URL, int, bytes]:
    """Make a request and follow its redirects, but none that leaves TLS."""
    may_be_plain = url.scheme == "http" and is_loopback(url.host or "")
    for _hop in range(MOST_REDIRECTS):
        if url.scheme != "https" and not (may_be_plain and is_loopback(url.host or "")):
            break
        async with http.to(str(url)).request(
            method,
            url,
            headers={"Depth": "0"},
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(SECONDS),
        ) as response:
            if not (300 <= response.status < 400 and "Location" in response.headers):
                return url, response.status, await read_at_most(response, 1 << 20)
            url = url.join(URL(response.headers["Location"]))
    raise ToolError("Its redirects lead nowhere safe.")


async def _server(label: str, domain: str) -> str:
    """Read `host:port` from an SRV record. A target of "." means that there is no such service."""
    records = [r for r in await _records(f"{label}._tcp.{domain}", "SRV") if _host(r.target)]
    best = min(records, key=lambda record: (record.priority, -record.weight), default=None)
    return f"{_host(best.target)}:{best.port}" if best else ""


async def _records(name: str, kind: str) -> list[Any]:
    try:
        return list(await dns.asyncresolver.resolve(f"{name}.", kind, lifetime=SECONDS))
    except dns.exception.DNSException:
        return []


def _host(name: object) -> str:
    return str(name).rstrip(".").lower()
