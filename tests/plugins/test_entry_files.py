"""`mcp.json` and `apis.json` as people paste them from vendors' pages."""

import pytest

from tools.plugins import entries, toolbox
from tools.plugins.plugin import Broken

PASTED = """{"KEY": {
  // Our "blog", which isn't public.
  "blog": {"url": "https://example.com/a//b", "args": ["/* x */", ",]",], /* more */ },
  "odd": 5,
},}
// The end"""
BLOG = {"url": "https://example.com/a//b", "args": ["/* x */", ",]"]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", entries.FILES)
def test_comments_and_trailing_commas_are_allowed(tmp_path, kind, encoding):
    file, key = entries.FILES[kind]
    (tmp_path / file).write_text(PASTED.replace("KEY", key), encoding)
    assert entries.read(tmp_path, kind)[key]["blog"] == BLOG
    assert {"blog", "odd"} <= {plugin.name for plugin in toolbox.discover(tmp_path)}


def test_a_lone_backslash_is_refused_and_not_dropped(tmp_path):
    (tmp_path / "mcp.json").write_text(r'{"mcpServers": {"a": {"command": "C:\Apps\a.exe"}}}')
    with pytest.raises(Broken, match="escape"):
        entries.read(tmp_path, entries.MCP)


def test_saving_keeps_a_copy_of_the_comments(tmp_path):
    written = PASTED.replace("KEY", "mcpServers")
    (tmp_path / "mcp.json").write_text(written)
    copy = entries.save(tmp_path, entries.MCP, "odd", None)
    assert entries.save(tmp_path, entries.MCP, "other", None) is None
    assert copy.read_text() == written
    assert entries.read(tmp_path, entries.MCP) == {"mcpServers": {"blog": BLOG}}
