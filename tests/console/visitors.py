"""Two ways to visit the console: a quick HTTP client, and a tab in Chromium."""

import contextlib
import re

import aiohttp
import lxml.html
from yarl import URL

from bot.services import sign_ins
from storage import consoles, people
from storage.ids import External
from tests.servers.ports import free_port
from tests.world import PATIENCE, until

PHONE = {"viewport": {"width": 360, "height": 720}, "is_mobile": True, "has_touch": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}


class Answer:
    def __init__(self, response, body):
        self.status, self.headers, self.url = response.status, response.headers, response.url
        self.body, self.html = body, body.decode(errors="replace")

    def find(self, xpath):
        return lxml.html.fromstring(self.html).xpath(xpath)

    def words(self, xpath):
        return " ".join(" ".join(" ".join(one.itertext()) for one in self.find(xpath)).split())

    @property
    def text(self):
        """What the page says, without the navigation."""
        return self.words("//main")

    @property
    def notice(self):
        return self.words("//*[@id='notices']")

    @property
    def problem(self):
        """Why a form was refused, as the form shows it."""
        return self.words("//*[@data-problem]")

    def form(self, id):
        (form,) = self.find(f"//form[@id='{id}']")
        return form


class Client:
    """A browser with no script. It keeps cookies and follows redirects."""

    def __init__(self, session, url):
        self.session, self.url = session, url

    async def request(self, method, path, **options):
        async with self.session.request(method, self.url + path, **options) as response:
            return Answer(response, await response.read())

    async def get(self, path, **options):
        return await self.request("GET", path, **options)

    async def send(self, path, data, **options):
        """Post exactly this body, from the console's own origin."""
        headers = {"Origin": self.url} | options.pop("headers", {})
        return await self.request("POST", path, data=data, headers=headers, **options)

    async def submit(self, page, form_id, /, **fields):
        """Fill in a form of a page, given as its path or as an earlier answer, and send it.

        A list gives several values, and a file is a tuple of its name and its bytes.
        """
        form = (await self.get(page) if isinstance(page, str) else page).form(form_id)
        data = aiohttp.FormData(
            [pair for pair in form.form_values() if pair[0] not in fields], quote_fields=False
        )
        for name, values in fields.items():
            for value in values if isinstance(values, list) else [values]:
                if isinstance(value, tuple):
                    data.add_field(name, value[1], filename=value[0])
                else:
                    data.add_field(name, str(value))
        return await self.send(form.get("action"), data)

    async def post(self, path, /, **fields):
        """Post to an action with a right token, though no page offers this person its form."""
        token = (await self.get("/settings")).form("sign-out").fields["_token"]
        return await self.send(path, {"_token": token, **fields})

    async def follow(self, link):
        return await self.send("/sign-in", {"link": URL(link).fragment})

    async def is_signed_in(self):
        return (await self.get("/settings")).status == 200

    @contextlib.asynccontextmanager
    async def events(self, path):
        """Yield a function that waits for the name of the page's next event."""
        (version,) = (await self.get(path)).find("//body/@data-version")
        async with self.session.get(self.url + path, params={"live": version}) as response:

            async def next_event():
                async for line in response.content:
                    if line.startswith(b"event: "):
                        return line.decode().split()[1]
                return None

            yield next_event


class Console:
    """The bot of a `World`, with its console on a free port."""

    def __init__(self, world, stack):
        self.world, self.stack = world, stack
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        world.env["SAYSO_CONSOLE"] = self.address

    async def start(self, **env):
        """Start the bot, or start it again, and wait until it has tried the console's port."""
        await self.world.kill()
        await self.world.start(**env)
        await until(lambda: self.world.telegram.polls or self.world.task.done())
        assert await self.world.app.store.read(consoles.best)

    def visitor(self, url=None, **headers):
        """A client that is not signed in."""
        session = aiohttp.ClientSession(
            cookie_jar=aiohttp.CookieJar(unsafe=True),
            connector=aiohttp.TCPConnector(force_close=True),
            timeout=aiohttp.ClientTimeout(total=PATIENCE),
            headers=headers,
        )
        self.stack.push_async_callback(session.close)
        return Client(session, url or self.url)

    async def link(self, person, page="/settings"):
        """A one-time link for one of the world's people, with no message in their chat."""

        def make(db):
            known = people.find(db, External("telegram", str(person.id)))
            if not known.name:
                people.change(db, known.id, name=person.name, language=person.language)
            return sign_ins.new_link(db, self.url, known, page, "telegram")

        return await self.world.app.store.write(make)

    async def sign_in(self, person):
        client = self.visitor()
        assert (await client.follow(await self.link(person))).status == 200
        return client


class Tab:
    """A page in Chromium with cookies of its own. `page` is Playwright's, and takes paths."""

    def __init__(self, page):
        self.page = page
        self.errors = []  # What scripts raised, and what the CSP refused.
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._note)

    def _note(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.errors.append(message.text)

    def button(self, word):
        return self.page.get_by_role("button", name=re.compile(rf"\b{word}\b"))

    async def sees(self, words):
        await self.page.get_by_text(words).filter(visible=True).first.wait_for()

    async def flaws(self, *rules):
        """Errors so far, scrolling sideways, and what axe finds with these rules or else all."""
        from axe_playwright_python.async_playwright import Axe

        await self.page.wait_for_load_state()
        if not await self.page.evaluate("'axe' in window"):
            await self.page.evaluate(Axe().axe_script)
        width = await self.page.evaluate("document.documentElement.scrollWidth")
        too_wide = [f"{width} px wide"] if width > self.page.viewport_size["width"] else []
        # Preloading would fetch the stylesheets in a way that the CSP forbids.
        found = await self.page.evaluate(
            "options => axe.run(options).then(results => results.violations)",
            {"resultTypes": ["violations"], "preload": False}
            | ({"runOnly": [*rules]} if rules else {}),
        )
        broken = [f"{one['id']}: {one['nodes'][0]['html'][:120]}" for one in found]
        return [*self.errors, *too_wide, *broken]
