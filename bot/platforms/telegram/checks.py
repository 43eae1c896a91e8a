"""Questions to Telegram that disturb no running bot."""

from telegram.error import InvalidToken, TelegramError

from bot.platforms.telegram.api import Api, Json
from bot.platforms.telegram.polling import WRONG_TOKEN
from bot.settings import Settings, SettingsError
from tools.support.http import Http


async def ask(settings: Settings, http: Http, method: str) -> Json:
    try:
        return dict(
            await Api(http, settings.telegram_api_url, settings.telegram_bot_token).call(method)
        )
    except InvalidToken:
        raise SettingsError(WRONG_TOKEN) from None
    except TelegramError as error:
        raise SettingsError(
            f"Telegram cannot be reached ({error}). Check TELEGRAM_API_URL and HTTPS_PROXY."
        ) from None
