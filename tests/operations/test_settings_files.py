"""Settings as people save them: each is used, or the start stops and says why."""

import json
import os

import pytest

from bot import settings
from bot.settings import SettingsError
from tools.plugins import entries
from tools.plugins.plugin import Broken

URL = "http://127.0.0.1:1/v1"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_any_editors_file_is_read(tmp_path, encoding, end):
    lines = ["# Sayso", "", f" export openai_base_url = '{URL}' # ours", 'SAYSO_SYSTEM_PROMPT="Sé']
    (tmp_path / ".env").write_bytes(end.join([*lines, 'x = 1"']).encode(encoding))
    (tmp_path / "sayso.toml").write_bytes("temperature = 0.2\r\n".encode(encoding))
    loaded = settings.load()
    assert (loaded.openai_base_url, loaded.temperature) == (URL, 0.2)
    assert loaded.system_prompt == "Sé\nx = 1"


@pytest.mark.parametrize(
    "bad",
    [
        f"OPENAI_BASE_URL: {URL}",
        f"OPENAI_BASE_URL {URL}",
        f"OPENAI_BASE_URL＝{URL}",
        f"$env:OPENAI_BASE_URL={URL}",
        f"set OPENAI_BASE_URL={URL}",
        f'OPENAI_BASE_URL="{URL}',
        f'SAYSO_SYSTEM_PROMPT="Be kind\nOPENAI_BASE_URL={URL}\nOPENAI_MODEL=small"',
        f'SAYSO_SYSTEM_PROMPT="Be kind\nOPENAI_BASE_URL="{URL}"',
    ],
)
def test_a_line_that_would_be_lost_is_named(tmp_path, bad):
    (tmp_path / ".env").write_text(f"OPENAI_MODEL=small\n\n\n{bad}\n")
    with pytest.raises(SettingsError, match=r"\.env cannot be read: line 4 ") as refusal:
        settings.load()
    assert URL not in str(refusal.value)


@pytest.mark.parametrize("name", ["OPENAI_API_BASE", "OPEN_AI_BASE_URL", "SAYSO_OPENAI_BASE_URL"])
def test_another_name_for_the_model_server_never_means_openai(name):
    os.environ[name] = URL
    with pytest.raises(SettingsError, match=f"{name} is not a setting"):
        settings.load()
    os.environ["OPENAI_BASE_URL"] = settings.OPENAI_URL
    assert settings.load().is_openai


def test_a_switch_may_be_written_as_text(tmp_path):
    switches = [{"disabled": "false"}, {"disabled": "True"}, {"enabled": "no"}, {"disabled": "eh"}]
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": dict(enumerate(switches))}))
    found = dict(entries.enabled(tmp_path, entries.MCP))
    assert list(found) == ["0", "3"]
    with pytest.raises(Broken, match="disabled"):
        entries.parse(entries.McpEntry, found["3"])
