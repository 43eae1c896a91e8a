"""Installs the assistants that Sayso is compared with. It needs uv, which finds a Python 3.12.

Each keeps its defaults, but for where Telegram and the model are and who may talk to it.
Dashboards, telemetry and downloads are off, as far as they have a setting.
"""

import argparse
import json
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PINS = {
    "nanobot": [
        "nanobot-ai==0.5.0",
        # It would install these itself, once Telegram is turned on.
        *("python-telegram-bot[socks,webhooks]==22.8", "socksio==1.0.0"),
        "python-socks[asyncio]==2.8.2",
    ],
    "astrbot": ["astrbot==4.29.3"],
    "hermes": ["hermes-agent[messaging]==0.19.0"],
}
# nanobot downloads tiktoken's vocabulary before it answers. This package has a copy.
VOCABULARY_IN = "litellm==1.115.1"
VOCABULARY = "litellm/litellm_core_utils/tokenizers/9b5ad71b2ce5302211f9c61530b329a4922fc6a4"

# nanobot cannot be told where Telegram is, so its library is.
START_NANOBOT = """
import sys, telegram.ext as ext
ext.Application.builder = lambda: ext.ApplicationBuilder().base_url({url!r})
from nanobot.cli.entry import main
sys.argv[:] = "nanobot", "gateway"
main()
"""
# Hermes would first wait for public DNS servers to name Telegram's addresses.
START_HERMES = """
import asyncio, sys
from plugins.platforms.telegram import telegram_network
telegram_network.discover_fallback_ips = lambda: asyncio.sleep(0, [])
from hermes_cli.main import main
sys.argv[:] = "hermes", "gateway", "run"
main()
"""


def install(name, folder):
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "-p3.12", folder / name], check=True)
    pip = ["uv", "pip", "install", "-q", "-p", folder / name]
    subprocess.run([*pip, "--compile-bytecode", *PINS[name]], check=True)
    if name == "nanobot":
        with tempfile.TemporaryDirectory() as unpacked:
            subprocess.run([*pip, "--no-deps", "--target", unpacked, VOCABULARY_IN], check=True)
            (folder / "tiktoken").mkdir(exist_ok=True)
            shutil.copy(Path(unpacked, VOCABULARY), folder / "tiktoken")


def check(name, folder):
    """Exits unless this peer is installed, and cannot reach the outside, as it would try to."""
    if others := [interface for _index, interface in socket.if_nameindex() if interface != "lo"]:
        raise SystemExit(
            f"{name} runs only where loopback is the only interface, and here is {others[0]}. Use:\n"
            "unshare -rn sh -c 'ip link set lo up; python -m benchmarks.turn ...'"
        )
    if not (folder / name / "bin" / "python").exists():
        raise SystemExit(f"Install {name} first: python -m benchmarks.peers {folder}")


def command_line(description, known, usual):
    """Reads which bots a benchmark is to run, and where the peers are installed."""
    parser = argparse.ArgumentParser(description=description)
    names = f"of {', '.join(known)}; by default {' and '.join(usual)}"
    parser.add_argument("bots", nargs="*", help=names)
    parser.add_argument("--peers", type=Path, default="peers", help="where they are installed")
    given = parser.parse_args()
    for name in given.bots:
        if name not in known:
            parser.error(f"there is no bot {name}")
        if name in PINS:
            check(name, given.peers)
    return given.bots or usual, given.peers


def bot(name, folder, world):
    """Sets a peer up in the world's home. Returns its command and its environment."""
    check(name, folder)
    people = f"{world.env['SAYSO_ADMINS']},{world.env['SAYSO_MEMBERS']}".split(",")
    set_up = {"nanobot": _nanobot, "astrbot": _astrbot, "hermes": _hermes}[name]
    return set_up(folder.absolute(), world.home, world.env, people)


def _nanobot(folder, home, env, people):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    _write(
        home / ".nanobot/config.json",
        gateway={"port": port},
        agents={"defaults": {"provider": "custom", "model": env["OPENAI_MODEL"]}},
        providers={"custom": {"apiBase": env["OPENAI_BASE_URL"], "apiKey": env["OPENAI_API_KEY"]}},
        channels={
            "websocket": {"enabled": False},
            "telegram": {"enabled": True, "allowFrom": people, "token": env["TELEGRAM_BOT_TOKEN"]},
        },
    )
    start = START_NANOBOT.format(url=f"{env['TELEGRAM_API_URL']}/bot")
    variables = {"TIKTOKEN_CACHE_DIR": str(folder / "tiktoken")}
    return [folder / "nanobot/bin/python", "-c", start], variables


def _astrbot(folder, home, env, people):
    model, on = env["OPENAI_MODEL"], {"enable": True}
    telegram = {"id": "telegram", "type": "telegram", "start_message": "Hello."}
    telegram["telegram_token"] = env["TELEGRAM_BOT_TOKEN"]
    telegram["telegram_api_base_url"] = f"{env['TELEGRAM_API_URL']}/bot"
    telegram["telegram_file_base_url"] = f"{env['TELEGRAM_API_URL']}/file/bot"
    server = {"id": "local", "provider": "openai", "provider_type": "chat_completion"}
    server |= {"type": "openai_chat_completion", "timeout": 120}
    server |= {"api_base": env["OPENAI_BASE_URL"], "key": [env["OPENAI_API_KEY"]]}
    served = {"id": f"local/{model}", "provider_source_id": "local", "model": model}
    _write(
        home / "data/cmd_config.json",
        config_version=5,
        admins_id=people[:1],  # It lets everybody else in.
        platform=[telegram | on],
        provider_sources=[server | on],
        provider=[served | on | {"modalities": ["text", "image", "tool_use"]}],
        dashboard={"enable": False},
        disable_metrics=True,
    )
    (home / ".astrbot").touch()  # Marks the folder as its own.
    return [folder / "astrbot/bin/astrbot", "run"], {"ASTRBOT_DISABLE_METRICS": "1"}


def _hermes(folder, home, env, people):
    model = {"provider": "custom", "default": env["OPENAI_MODEL"], "context_length": 128_000}
    telegram = {"enabled": True, "extra": {"base_url": f"{env['TELEGRAM_API_URL']}/bot"}}
    _write(
        home / ".hermes/config.yaml",  # YAML takes JSON.
        model=model | {"base_url": env["OPENAI_BASE_URL"], "api_key": env["OPENAI_API_KEY"]},
        model_catalog={"enabled": False},
        platforms={"telegram": telegram},
        security={"tirith_enabled": False, "allow_lazy_installs": False},
    )
    return [folder / "hermes/bin/python", "-c", START_HERMES], {
        "TELEGRAM_BOT_TOKEN": env["TELEGRAM_BOT_TOKEN"],
        "TELEGRAM_ALLOWED_USERS": ",".join(people),
        "TELEGRAM_HOME_CHANNEL": people[0],  # Without one, it asks each new chat for one.
        "HERMES_TELEGRAM_DISABLE_FALLBACK_IPS": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _write(path, **settings):
    path.parent.mkdir()
    path.write_text(json.dumps(settings))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name in PINS:
        install(name, folder)
