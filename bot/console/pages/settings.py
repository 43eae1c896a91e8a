"""The Settings page: each person's own choices and, for admins, how Sayso is set up."""

import contextlib
from collections.abc import Iterator

from aiohttp import web
from yarl import URL

from bot.chat.platform import HasStartLink
from bot.console.page import Page
from bot.console.visit import FieldRefusal, Visit
from bot.model import ollama
from bot.services import linked_accounts, pause_switch, preferences, signatures
from bot.services.errors import Refusal
from bot.settings import TOGETHER, Settings, SettingsError, changes, questions
from bot.settings.questions import PlatformQuestions, Provider, without_logins
from storage import Db, link_codes, people
from tools.i18n import LANGUAGES, N_, _, speaking

page = Page("/settings", N_("Settings"), "settings")

MODEL_PATH = "/settings/model"


# Everybody's own choices


@page.view()
async def show(visit: Visit) -> web.Response:
    return visit.render(
        "settings.html",
        languages=[("", _("Automatic")), *LANGUAGES.items()],
        own_zone=await visit.read(people.own_zone, visit.person.id),
        default_zone=people.default_zone(),
        longest_signature=signatures.LONGEST,
    )


@page.action("/own")
async def save_own(visit: Visit) -> web.Response:
    person, code = visit.person, visit.text("language")
    if code and code not in LANGUAGES:
        raise web.HTTPBadRequest
    with _refusing("zone"):
        zone = questions.zone_named(visit.text("zone")) if visit.text("zone") else ""
    signature = await visit.words("signature")

    def save(db: Db) -> None:
        signatures.change(db, person, signature)  # This alone can refuse.
        people.change(db, person.id, zone=zone)
        if code != (person.language if person.language_chosen else ""):
            preferences.choose_language(db, person, code, of_app="")

    await visit.write(save)
    with speaking(code or visit.language):
        return visit.redirect(notice=_("Saved."))


# The model. Until there is one, these views are the welcome steps.


def is_to_be_welcomed(visit: Visit) -> bool:
    return visit.is_admin and visit.running.settings.lacks_model


@page.view("/model", for_admins=True)
async def show_model(visit: Visit) -> web.Response:
    hosted = [provider for provider in questions.PROVIDERS if provider.url]
    return _render(
        visit, "settings_model.html", hosted=hosted, local=questions.LOCAL, other=questions.OTHER
    )


@page.action("/local-servers", for_admins=True)
async def find_local_servers(visit: Visit) -> web.Response:
    with _refusing():
        await visit.running.setup.find_local_servers()
    return visit.redirect(f"{MODEL_PATH}/{questions.LOCAL.name}")


@page.view("/model/{provider}", for_admins=True)
async def ask_for_model(visit: Visit) -> web.Response:
    provider, settings = _provider(visit), visit.running.settings
    is_present = provider is _present_provider(settings)
    asked = [questions.ADDRESS, questions.KEY, questions.MODEL]
    return _render(
        visit,
        "settings_provider.html",
        provider=provider,
        questions=questions,
        is_present=is_present,
        has_key=is_present and bool(settings.openai_api_key),
        held=changes.held_by_environment(settings.home, [one.variable for one in asked]),
        servers=visit.running.setup.local_servers,
        ollama_tokens=ollama.ENOUGH,
        zip=zip,
    )


@page.action("/model/{provider}", for_admins=True)
async def change_model(visit: Visit) -> web.Response:
    provider = _provider(visit)
    url = provider.url or visit.require("url")
    answers = url, visit.text("key"), visit.text("model"), visit.text("zone")
    then = "welcome" if visit.running.settings.lacks_model else "model"
    with _refusing():
        await visit.running.setup.change_model(visit.person, provider, *answers)
    return _wait_for_restart(visit, then)


def _provider(visit: Visit) -> Provider:
    for provider in questions.PROVIDERS:
        if provider.name == visit.parts["provider"]:
            return provider
    raise web.HTTPNotFound


def _present_provider(settings: Settings) -> Provider | None:
    if settings.lacks_model:
        return None
    hosted = (one for one in questions.PROVIDERS if one.url == settings.openai_base_url)
    return next(hosted, questions.OTHER)


# Platforms


def _platform_states(db: Db, visit: Visit) -> dict[str, tuple[str, bool]]:
    """Return each platform's state, and whether the visitor has an account there."""
    own = people.accounts(db, visit.person.id)
    return {name: (visit.running.setup.state_of(name), name in own) for name in TOGETHER}


@page.view("/platforms", for_admins=True, version=_platform_states)
async def show_platforms(visit: Visit) -> web.Response:
    states = await visit.read(_platform_states, visit)
    return _render(visit, "settings_platforms.html", platforms=questions.platforms(), states=states)


@page.view("/platforms/{platform}", for_admins=True)
async def ask_for_platform(visit: Visit) -> web.Response:
    platform, setup = _platform(visit), visit.running.setup
    names = [one.variable for one in platform.questions]
    return _render(
        visit,
        "settings_platform.html",
        platform=platform,
        manifest=platform.manifest.read_text("utf-8") if platform.manifest else "",
        is_set_up=setup.state_of(platform.name) != "absent",
        install=setup.missing_extra(platform.name),
        held=changes.held_by_environment(visit.running.settings.home, names),
    )


@page.action("/platforms/{platform}", for_admins=True)
async def add_platform(visit: Visit) -> web.Response:
    platform = _platform(visit)
    answers = {one.variable: visit.require(one.variable) for one in platform.questions}
    with _refusing():
        await visit.running.setup.add_platform(visit.person, platform, answers)
    return _wait_for_restart(visit, "platforms")


@page.action("/platforms/{platform}/link", for_admins=True)
async def link_account(visit: Visit) -> web.Response:
    """Show a code with which the visitor's account on a platform becomes this same person."""
    if not (platform := visit.bot.platforms.get(_platform(visit).name)):
        raise web.HTTPNotFound

    code = await visit.write(lambda db: linked_accounts.new_code(db, visit.account(db)))
    start_link = platform.start_link("") if isinstance(platform, HasStartLink) else None
    return visit.render(
        "settings_link.html",
        title=platform.title,
        command=f"{platform.limits.command_sign}link {code}",
        chat_link=start_link and URL(start_link).with_query(None),
        minutes=link_codes.MINUTES,
    )


def _platform(visit: Visit) -> PlatformQuestions:
    if not (platform := questions.platforms().get(visit.parts["platform"])):
        raise web.HTTPNotFound
    return platform


# The system


@page.view("/system", for_admins=True)
async def show_system(visit: Visit) -> web.Response:
    settings = visit.running.settings
    mail_urls = {
        _("Sending"): settings.smtp_url or settings.graph_url,
        _("Reading"): settings.imap_url or settings.graph_url,
    }
    return _render(
        visit,
        "settings_system.html",
        is_paused=await visit.read(pause_switch.is_paused),
        mail_from=settings.mail_from,
        mail_hosts={use: URL(url).host for use, url in mail_urls.items() if url},
        toolbox=visit.bot.policy.toolbox,
        checkup=visit.running.setup.checkup,
        default_zone=settings.timezone or "",
    )


@page.action("/pause", for_admins=True)
async def pause(visit: Visit) -> web.Response:
    await visit.write(pause_switch.pause, visit.person)
    return visit.redirect()


@page.action("/resume", for_admins=True)
async def resume(visit: Visit) -> web.Response:
    await visit.write(pause_switch.resume, visit.person)
    return visit.redirect(notice=_("Resumed. The requests that wait can be approved."))


@page.action("/doctor", for_admins=True)
async def examine(visit: Visit) -> web.Response:
    with _refusing():
        await visit.running.setup.examine()
    return visit.redirect()


@page.action("/zone", for_admins=True)
async def change_default_zone(visit: Visit) -> web.Response:
    with _refusing("zone"):
        await visit.running.setup.change_default_zone(visit.person, visit.text("zone"))
    return _wait_for_restart(visit, "system")


# Waiting for the restart that follows a change


def _wait_for_restart(visit: Visit, then: str) -> web.Response:
    start = visit.running.setup.restarts.start_id
    return visit.redirect(URL("/settings/restart").with_query(start=start, then=then))


@page.view("/restart", for_admins=True)
async def show_restart(visit: Visit) -> web.Response:
    restarts = visit.running.setup.restarts
    is_over = not restarts.is_due or visit.query.get("start") != restarts.start_id
    then = visit.query.get("then", "")
    return _render(visit, "settings_restart.html", is_over=is_over, then=then)


@page.action("/restart", for_admins=True)
async def begin_restart(visit: Visit) -> web.Response:
    """The waiting page says that it has loaded all it needs, so the console may close."""
    visit.running.setup.restarts.hurry()
    return web.Response(status=204)


def _render(visit: Visit, template: str, **values: object) -> web.Response:
    """Render one of the admins' views. It gets no `Settings`, so that it cannot show a secret."""
    settings = visit.running.settings
    return visit.render(
        template,
        is_welcome=settings.lacks_model,
        present=_present_provider(settings),
        model=settings.openai_model,
        address=without_logins(settings.openai_base_url),
        fallback=settings.fallback_model,
        asks_zone=not settings.timezone,
        read_only=changes.why_read_only(settings.home),
        restarts=visit.running.setup.restarts,
        safe_text=without_logins,
        **values,
    )


@contextlib.contextmanager
def _refusing(field: str = "") -> Iterator[None]:
    """Show a `SettingsError` in the form that was sent, at this field if one is named."""
    try:
        yield
    except SettingsError as error:
        words = without_logins(str(error))
        raise (FieldRefusal(field, words) if field else Refusal(words)) from None
