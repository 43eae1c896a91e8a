"""Plugins written in Python: files in `plugins/`, and packages with a `sayso.tools` entry point."""

import importlib.metadata
import importlib.util
import shlex
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import ModuleType

from tools import Tool
from tools.declare import in_thread
from tools.plugins.plugin import Broken, Plugin

ENTRY_POINTS = "sayso.tools"


class PythonPlugin(Plugin):
    """A plugin whose `load` returns a module with tools, one tool, or several."""

    kind = "Python"
    holds_up_start = True

    def __init__(self, name: str, load: Callable[[], object]) -> None:
        super().__init__(name)
        self._load = load

    async def connect(self) -> None:
        found = await in_thread(self._loaded)
        values = vars(found).values() if isinstance(found, ModuleType) else found
        values = [values] if isinstance(values, Tool) else values
        tools = {id(value): value for value in values if isinstance(value, Tool)}
        if not tools:
            raise Broken("It has no function under @tool.")
        self.offer(list(tools.values()))

    def _loaded(self) -> object:
        try:
            found = self._load()
            return found if isinstance(found, ModuleType | Tool) else list(found)  # type: ignore[call-overload]
        except BaseException as error:  # Even sys.exit() disables only this plugin.
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
            where = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
            raise Broken(f"{type(error).__name__}: {error}{where}{_remedy(error)}") from None


def _remedy(error: BaseException) -> str:
    """If the error is a missing package, say how to install it into Sayso's environment."""
    module = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if not module or module in sys.modules:
        return ""
    python = shlex.quote(sys.executable)
    if Path(sys.prefix, "pipx_metadata.json").exists():
        install = "pipx inject sayso"
    elif importlib.util.find_spec("pip"):
        install = f"{python} -m pip install"
    else:
        install = f"uv pip install --python {python}"
    return f". Install the package that provides {module}. If that is its name: {install} {module}"


def from_file(path: Path) -> PythonPlugin:
    """Make the plugin for a `.py` file or a package's folder."""
    return PythonPlugin(path.stem, partial(_import, path))


def discover(folder: Path) -> Iterator[Plugin]:
    """Find the plugin files in a folder, and the installed plugin packages."""
    importlib.invalidate_caches()  # A package may have been installed since the start.
    paths = [*folder.glob("*.py"), *(path.parent for path in folder.glob("*/__init__.py"))]
    yield from (from_file(path) for path in sorted(paths) if not path.name.startswith(("_", ".")))
    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
        yield PythonPlugin(entry.name, entry.load)


def _import(path: Path) -> ModuleType:
    # The prefix keeps a plugin called email.py from shadowing a real module.
    name = f"sayso_plugin_{path.stem}"
    spec = importlib.util.spec_from_file_location(
        name, path / "__init__.py" if path.is_dir() else path
    )
    assert spec
    for part in [loaded for loaded in list(sys.modules) if loaded.startswith(f"{name}.")]:
        del sys.modules[part]  # A folder's other files are read again, too.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Compile the source, since cached bytecode misses a same-size edit within the same second.
    source = Path(str(spec.origin))
    exec(compile(source.read_bytes(), source, "exec", dont_inherit=True), vars(module))
    return module
