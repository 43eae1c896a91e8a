"""The list of platforms. Each is imported only if it is set up."""

from collections.abc import Mapping

from bot.chat.platform import Named, Platform
from bot.chat.written_ids import BARE, external_id
from bot.runtime import extras
from bot.settings import Settings
from tools.support.http import Http


def configured(settings: Settings, http: Http) -> list[Platform]:
    """Build each platform that the settings name."""
    extras.require(settings)
    found: list[Platform] = []
    if token := settings.telegram_bot_token.get_secret_value():
        from bot.platforms.telegram.platform import Telegram

        found.append(Telegram(http, settings.telegram_api_url, token, settings.webhook_url))
    if token := settings.slack_bot_token.get_secret_value():
        from bot.platforms.slack.platform import Slack

        app_token = settings.slack_app_token.get_secret_value()
        found.append(Slack(http, settings.slack_api_url, token, app_token))
    if token := settings.discord_bot_token.get_secret_value():
        from bot.platforms.discord.platform import Discord

        found.append(Discord(http, settings.discord_api_url, token))
    if settings.matrix_homeserver:
        from bot.platforms.matrix.platform import Matrix

        login = settings.matrix_user, settings.matrix_password.get_secret_value()
        found.append(Matrix(http, settings.matrix_homeserver, *login, settings.home))
    return found


def identify(platforms: Mapping[str, Platform], text: str) -> Named | None:
    """Parse a typed id. A bare Telegram id is accepted even without Telegram, for the terminal."""
    for platform in platforms.values():
        if named := platform.identify(text):
            return named
    if BARE not in platforms and text.removeprefix("-").isdecimal() and len(text) < 17:
        return Named(external_id(text), is_group=text.startswith("-"))
    return None
