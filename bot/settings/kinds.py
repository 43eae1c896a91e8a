"""The types of settings' values. They validate, and accept the spellings that people type."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr
from pydantic_settings import NoDecode
from yarl import URL

from bot.chat.written_ids import OfGroup, OfPerson, items
from tools.builtin.sql.business import dialect_of
from tools.connections.addresses import bare_address
from tools.connections.graph import setting as graph_setting
from tools.connections.login import is_loopback
from tools.support.times import find_zone


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _url(*schemes: str, keep_slash: bool = False) -> AfterValidator:
    """Make a validator for URLs with one of these schemes."""

    def check(value: str) -> str:
        try:
            url = URL(value)
            fits = url.scheme in schemes and url.host and not url.fragment and not url.query_string
        except ValueError:
            fits = False
        if not fits:
            raise ValueError(
                f"must look like {schemes[0]}://host; in a password, write # / ? as %23 %2F %3F"
            )
        return value if keep_slash else value.rstrip("/")

    return AfterValidator(check)


def _encrypted(value: str) -> str:
    url = URL(value)
    if url.scheme == "http" and not is_loopback(url.host or ""):
        raise ValueError("must begin with https://, or the login would travel in the open")
    return value


def _token(secret: SecretStr) -> SecretStr:
    token = secret.get_secret_value().strip()
    if token and not re.fullmatch(r"\d+:[\w-]+", token, re.ASCII):
        raise ValueError("must look like 123456789:AAE…, as @BotFather gives it")
    return SecretStr(token)


def _key(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]*", key := secret.get_secret_value().strip()):
        raise ValueError("has a space or a character that no key has")
    return SecretStr(key)


def _secret_key(secret: SecretStr) -> SecretStr:
    key = secret.get_secret_value().strip()
    if key and (len(key) < 32 or not key.isprintable()):
        raise ValueError("must be one line of 32 or more characters, as from: openssl rand -hex 32")
    return SecretStr(key)


def _sender(value: str) -> str:
    bare_address(value)
    return value


def _zone(value: str) -> str:
    if not (name := find_zone(value)):
        raise ValueError("must be a time zone, such as Europe/Berlin or UTC+3")
    return name


def _host(value: str) -> str:
    return re.sub(r"^\w+://|/.*", "", value).lower()


def _database(value: str) -> str:
    if "://" not in value or not dialect_of(value):
        raise ValueError("must begin with sqlite:///, postgresql:// or mysql://")
    return value


def _store(value: str) -> str:
    if not re.match(r"postgres(ql)?(\+\w+)?://.|sqlite(\+\w+)?:///[^:]", value):
        raise ValueError("must begin with postgresql://, or with sqlite:/// and a file")
    return value


def host_and_port(value: str) -> str:
    """Normalise an address to listen on. A bare port means 127.0.0.1."""
    found = re.fullmatch(r"(?:(\[[\w:]+]|[\w.-]*):)?(\d{1,5})", value)
    if not found or not 0 < int(found[2]) < 65536:
        raise ValueError("must look like 127.0.0.1:8080")
    return f"{found[1] or '127.0.0.1'}:{found[2]}"


def without(suffix: str) -> AfterValidator:
    """Make a validator that strips an endpoint's path, which people often paste with a URL."""
    return AfterValidator(lambda url: url.removesuffix(suffix))


Lower = BeforeValidator(_lower)
Items = BeforeValidator(items)

Token = Annotated[SecretStr, AfterValidator(_token)]
Key = Annotated[SecretStr, AfterValidator(_key)]
SecretKey = Annotated[SecretStr, AfterValidator(_secret_key)]
Sender = Annotated[str, AfterValidator(_sender)]
Zone = Annotated[str, AfterValidator(_zone)]
HostAndPort = Annotated[str, AfterValidator(host_and_port)]
WebUrl = Annotated[str, _url("https", "http")]
ExactUrl = Annotated[str, _url("https", "http", keep_slash=True)]
ImapUrl = Annotated[str, _url("imaps", "imap")]
DavUrl = Annotated[str, _url("https", "http", keep_slash=True), AfterValidator(_encrypted)]
GraphUrl = Annotated[WebUrl, AfterValidator(_encrypted), AfterValidator(graph_setting.checked)]
SmtpUrl = Annotated[str, _url("smtp", "smtps")]
DatabaseUrl = Annotated[str, AfterValidator(_database)]
StoreUrl = Annotated[str, AfterValidator(_store)]
Number = Annotated[float, BeforeValidator(lambda v: re.sub(r",(?=\d\d?$)", ".", str(v)))]
Count = Annotated[
    int, Field(gt=0), BeforeValidator(lambda v: re.sub(r"[,. '](?=\d{3}\b)", "", str(v)))
]
Names = Annotated[list[str], NoDecode, Items]
Hosts = Annotated[list[Annotated[str, AfterValidator(_host)]], NoDecode, Items]
People = Annotated[list[OfPerson], NoDecode, Items]
Groups = Annotated[list[OfGroup], NoDecode, Items]
