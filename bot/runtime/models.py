"""Builds the model clients from the settings."""

from yarl import URL

from bot.model.choice import Models
from bot.model.client import Client
from bot.model.wire import Options
from bot.settings import Settings, SettingsError, usual_api
from tools.support.http import Http, proxy_for


def models(settings: Settings, http: Http) -> Models:
    """Build the clients for the chat models, the fallback model and transcription."""
    fallback = (
        settings.fallback_model,
        settings.fallback_url,
        settings.fallback_key.get_secret_value(),
    )
    by_name = {name: model_client(settings, http, name) for name in settings.model_names}
    for client in by_name.values():
        client.load_library()
    return Models(
        by_name,
        model_client(settings, http, *fallback) if settings.fallback_model else None,
        model_client(
            settings,
            http,
            settings.transcribe_model,
            settings.transcribe_url,
            settings.transcribe_key.get_secret_value(),
        ),
    )


def model_client(
    settings: Settings, http: Http, name: str = "", url: str | None = None, key: str = ""
) -> Client:
    """Build one client. If `url` names another server, it never gets the main server's key."""
    api = usual_api(url) if url else str(settings.model_api)
    options = Options(
        url or settings.openai_base_url,
        name or settings.openai_model,
        settings.temperature,
        settings.max_output_tokens,
        settings.reasoning_effort,
    )
    proxy = proxy_for(URL(options.base_url))
    if proxy and proxy.scheme.startswith("socks4"):
        raise SettingsError(
            "The model server cannot be reached through a SOCKS4 proxy. "
            "Use socks5:// or http://, or name the server in NO_PROXY."
        )
    if not url and not key:
        key = settings.openai_api_key.get_secret_value()
    return Client(http, key, api, options)
