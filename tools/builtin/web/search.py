"""The `web_search` tool. It uses SearXNG or Brave if one is set up, and otherwise needs no key."""

import html
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any, Literal

import aiohttp
from yarl import URL

from tools import Result, Source, Tool, ToolError, tool
from tools.declare import in_thread
from tools.i18n import N_
from tools.support.http import Http, proxy_for

BRAVE_URL = "https://api.search.brave.com/res/v1"
RESULTS = 8
CITED = 4
NONE_OR_BLOCKED = (
    "The search engines gave no results, and may be blocking this server. That does not show that "
    "nothing exists. Try broader words once, then tell the user that search is not working."
)

Hit = dict[str, Any]
# An engine takes the query, whether to search news, and the recency.
Engine = Callable[[str, bool, str], Awaitable[list[Hit]]]


def search_tool(http: Http, searxng_url: str | None, brave_key: str) -> Tool:
    """Make `web_search`."""

    async def searxng(query: str, news: bool, recency: str) -> list[Hit]:
        asking = {"q": query, "format": "json", "categories": "news" if news else "general"}
        asking |= {"time_range": recency} if recency else {}
        found = await _get(http, f"{searxng_url}/search", asking, {})
        if not found.get("results") and (down := found.get("unresponsive_engines")):
            reasons = json.dumps(down, ensure_ascii=False)[:300]
            raise ToolError(f"The search failed, as these engines did not answer: {reasons}")
        return list(found.get("results", []))

    async def brave(query: str, news: bool, recency: str) -> list[Hit]:
        asking = {"q": query} | ({"freshness": f"p{recency[0]}"} if recency else {})
        url = f"{BRAVE_URL}/{'news' if news else 'web'}/search"
        found = await _get(http, url, asking, {"X-Subscription-Token": brave_key})
        return list(found.get("web", found).get("results", []))

    engine: Engine = _keyless
    if searxng_url:
        engine = searxng
    elif brave_key:
        engine = brave

    @tool(read_only=True, public=True, guests=True, timeout=40, status=N_("Searching the web…"))
    async def web_search(
        query: str,
        news: bool = False,
        recency: Literal["any", "day", "week", "month", "year"] = "any",
    ) -> Result:
        """Search the web for news and facts that no other tool gives.

        Args:
            news: Set this to search only news.
        """
        entries: list[str] = []
        sources = []
        for hit in await engine(query, news, recency.removeprefix("any")):
            url = _field(hit, "url", "href")
            title = _plain(_field(hit, "title"))
            if re.match(r"https?://\S+$", url) and len(entries) < RESULTS:
                snippet = _plain(_field(hit, "content", "description", "body"))[:500]
                date = _field(hit, "publishedDate", "date", "age")
                entries.append("\n".join(filter(None, [title, url, date, snippet])))
                sources.append(Source.page(title, url))
        text = "\n\n".join(entries) or "Nothing was found. Try other words."
        return Result(text, sources=sources[:CITED], links=[source.url for source in sources])

    return web_search


async def _get(http: Http, url: str, query: dict[str, str], headers: dict[str, str]) -> Hit:
    try:
        async with http.to(url).get(url, params=query, headers=headers) as response:
            if not response.ok:
                hint = " Is json among SearXNG's search.formats?" if not headers else ""
                raise ToolError(f"The search service answered {response.status}.{hint}")
            return dict(await response.json(content_type=None))
    except (aiohttp.ClientError, OSError, json.JSONDecodeError) as error:
        raise ToolError("The search service cannot be reached just now.") from error


async def _keyless(query: str, news: bool, recency: str) -> list[Hit]:
    """Search public engines through the ddgs library."""

    def search() -> list[Hit]:
        import ddgs
        from ddgs.exceptions import DDGSException

        proxy = proxy_for(URL("https://duckduckgo.com"))
        client = ddgs.DDGS(proxy=str(proxy) if proxy else None, timeout=10)
        try:
            find = client.news if news else client.text
            return list(find(query, timelimit=recency[:1] or None, max_results=RESULTS))
        except DDGSException as error:
            if "No results" in str(error):  # The library says this of a refusal too.
                raise ToolError(NONE_OR_BLOCKED) from error
            raise ToolError("The search engines are not answering just now.") from error

    return list(await in_thread(search))


def _field(hit: Hit, *names: str) -> str:
    """Return the first of these fields that a hit has. Each engine names them differently."""
    return next((str(hit[name]) for name in names if hit.get(name)), "")


def _plain(text: str) -> str:
    return " ".join(html.unescape(re.sub(r"</?(strong|b|em)>", "", text)).split())
