"""A handler for a real SMTP server, a stand-in for Open-Meteo and the web, and real proxies."""

import asyncio
import email
import email.policy

from aiohttp import web

PLACES = [
    ("en", "Boston", "England", "United Kingdom", "GB", 53.0, 45_000, 9.1),
    ("en", "Boston", "Massachusetts", "United States", "US", 42.4, 667_000, 21.7),
    ("en", "Portland", "Oregon", "United States", "US", 45.5, 650_000, 12.0),
    ("en", "Portland", "Maine", "United States", "US", 43.7, 68_000, 2.0),
    ("en", "Beijing", "Beijing", "China", "CN", 39.9, 18_960_000, -3.4),
    ("zh", "北京", "重庆市", "中国", "CN", 29.5, 0, 14.0),
    ("zh", "北京市", "北京市", "中国", "CN", 39.9, 18_960_000, -3.4),
    ("ru", "Москва", "Москва", "Россия", "RU", 55.8, 10_380_000, -9.0),
    ("es", "Londres", "Inglaterra", "Reino Unido", "GB", 51.5, 8_900_000, 6.0),
    ("en", "Londres", "Catamarca", "Argentina", "AR", -27.7, 2_600, 30.0),
    ("en", "Dominica", "", "Dominica", "DM", 15.5, 72_000, 27.0),
    ("en", "Dominican Republic", "", "Dominican Republic", "DO", 19.0, 10_600_000, 28.0),
    ("en", "Frankfurt", "Bavaria", "Germany", "DE", 49.7, 150, 1.0),
    ("en", "Frankfurt am Main", "Hesse", "Germany", "DE", 50.1, 650_000, 3.0),
]
READINGS = {"weather_code": 3, "pm2_5": 41.5, "pm10": 63.5, "us_aqi": 116, "wind_speed_10m": None}


class Mailbox:
    def __init__(self):
        self.mails, self.unknown = [], set()
        self.verdict, self.pause = "250 OK", 0  # With no verdict, it takes the mail and hangs up.
        self.answering = asyncio.Event()  # Cleared, the server takes a mail and says nothing.
        self.answering.set()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        verdict = await self.judge()
        if not verdict or verdict.startswith("250"):
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            mail.recipients = envelope.rcpt_tos
            self.mails.append(mail)
        await self.answering.wait()
        await asyncio.sleep(self.pause)
        if not verdict:
            server.transport.close()
        return verdict

    async def judge(self):
        return self.verdict


class Web:
    """`pages` maps a path to HTML, to a response, or to a handler."""

    def __init__(self):
        self.hits, self.pages = [], {}
        self.app = web.Application()
        self.app.router.add_route("*", "/{path:.*}", self._serve)

    async def _serve(self, request):
        self.hits.append(request.path_qs)
        page = self.pages.get(request.path)
        if callable(page):
            return await page(request)
        if isinstance(page, str):
            return web.Response(text=page, content_type="text/html")
        if page is not None:
            return web.Response(status=page.status, body=page.body, headers=page.headers)
        if request.path == "/v1/search":
            return web.json_response(_places(request.query))
        if request.path in ("/v1/forecast", "/v1/air-quality"):
            return web.json_response(_readings(request.query))
        return web.Response(status=404)


def _places(query):
    keys = ("name", "admin1", "country", "country_code", "latitude", "population")
    name = query["name"].lower()
    found = [
        dict(zip(keys, place[1:], strict=False), longitude=0)
        for place in PLACES
        if place[0] == query["language"]
        and (place[1].lower() == name or (len(name) > 2 and place[1].lower().startswith(name)))
    ]
    return {"results": found} if found else {}


def _readings(query):
    degrees = min(PLACES, key=lambda place: abs(place[5] - float(query["latitude"])))[7]
    unit = "°C"
    if query.get("temperature_unit") == "fahrenheit":
        degrees, unit = round(degrees * 1.8 + 32, 1), "°F"
    days = [f"2027-01-{n + 1:02}" for n in range(int(query.get("forecast_days", 0)))]
    body = {}
    for block in {"current", "daily"} & set(query):
        names = query[block].split(",")
        values = {name: degrees if "temp" in name else READINGS.get(name, 55) for name in names}
        if block == "daily":
            values = {name: [value] * len(days) for name, value in values.items()}
        body[block] = values | {"time": days if block == "daily" else "2027-01-01T12:00"}
        body[f"{block}_units"] = {
            n: unit if "temp" in n else "%" if "_m" in n or "hum" in n else "μg/m³" for n in names
        }
    return body


class Proxy:
    """Speaks SOCKS5 and HTTP, and takes every name to mean this machine."""

    def __init__(self):
        self.hosts = set()

    async def serve(self, reader, writer):
        first = await reader.readexactly(1)
        if first == b"\x05":
            await reader.readexactly((await reader.readexactly(1))[0])
            writer.write(b"\x05\x00")
            kind = (await reader.readexactly(4))[3]
            name = await reader.readexactly((await reader.readexactly(1))[0] if kind == 3 else 4)
            host = name.decode() if kind == 3 else ".".join(map(str, name))
            port, head = int.from_bytes(await reader.readexactly(2)), b""
            writer.write(b"\x05\x00\x00\x01" + bytes(6))
        else:
            head = first + await reader.readline()
            host, port = head.split(b"/")[2].decode().split(":")
        self.hosts.add(host)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(port))
        far_writer.write(head)
        await asyncio.gather(
            pump(reader, far_writer), pump(far_reader, writer), return_exceptions=True
        )


async def pump(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
    finally:
        writer.close()
