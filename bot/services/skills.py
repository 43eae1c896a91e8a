"""Loads the home's skills, at start and at each reload."""

import asyncio
import logging
from pathlib import Path

from tools.builtin.skills import folders
from tools.builtin.skills.folders import Found
from tools.builtin.skills.tools import skill_tool
from tools.plugins.toolbox import Toolbox

log = logging.getLogger(__name__)


class Skills:
    """Holds the skills that were last read, and keeps the toolbox's `read_skill` up to date."""

    def __init__(self, home: Path, toolbox: Toolbox) -> None:
        self._home, self._toolbox = home, toolbox
        self.found = Found()

    async def load(self) -> None:
        self.found = await asyncio.to_thread(folders.discover, self._home)
        for folder, cause in self.found.faults.items():
            log.warning("%s was not loaded. %s", folder, cause)
        skills = self.found.skills
        self._toolbox.set_built_in("read_skill", skill_tool(skills) if skills else None)
