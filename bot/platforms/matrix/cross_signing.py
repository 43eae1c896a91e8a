"""Signs this device with the account's identity, or strict apps would share no keys with it."""

from nio import Api as Nio
from nio.crypto import OlmAccount

from bot.platforms.matrix.api import Api, Json
from bot.platforms.matrix.folder import Folder
from tools.i18n import N_

NOT_OURS = N_(
    "My Matrix account's encryption was set up elsewhere, so some apps will not talk to me in "
    "encrypted rooms. Restore my matrix folder, or give me a new account."
)
USES = ("master", "self_signing")


async def is_foreign(api: Api, folder: Folder, published: Json) -> bool:
    """Whether the account has an identity whose keys are not in the folder."""
    master, kept = published.get("master_keys", {}).get(api.me), await folder.read("identity")
    return bool(master) and not (kept and _id(_key(kept["master"])) in master["keys"])


async def sign_device(api: Api, folder: Folder, published: Json) -> None:
    """Takes each step that is still missing. `published` is the account's keys on the server."""
    if not (kept := await folder.read("identity")):
        kept = {use: OlmAccount().pickle().decode() for use in USES}
        await folder.write("identity", kept)
    master, signer = (_key(kept[use]) for use in USES)
    if api.me not in published.get("self_signing_keys", {}):
        body = {
            f"{use}_key": _signed(api.me, master, _description(api.me, use, key))
            for use, key in zip(USES, (master, signer), strict=True)
        }
        await api.call("POST", "keys", "device_signing", "upload", body=body)
    device = published["device_keys"][api.me][api.device]
    if _id(signer) not in device["signatures"][api.me]:
        body = {api.me: {api.device: _signed(api.me, signer, device)}}
        await api.call("POST", "keys", "signatures", "upload", body=body)


def _key(pickled: str) -> OlmAccount:
    """An Olm account serves as an Ed25519 key."""
    return OlmAccount.from_pickle(pickled.encode())


def _id(key: OlmAccount) -> str:
    return f"ed25519:{key.identity_keys['ed25519']}"


def _description(me: str, use: str, key: OlmAccount) -> Json:
    return {"user_id": me, "usage": [use], "keys": {_id(key): key.identity_keys["ed25519"]}}


def _signed(me: str, key: OlmAccount, value: Json) -> Json:
    bare = {name: inner for name, inner in value.items() if name not in ("signatures", "unsigned")}
    return bare | {"signatures": {me: {_id(key): key.sign(Nio.to_canonical_json(bare))}}}
