"""The tool `read_skill`, which exists only while the home has a skill."""

import posixpath
from collections.abc import Mapping

from tools import Internal, Tool, ToolError, resources, tool
from tools.builtin.skills import folders
from tools.builtin.skills.folders import MAIN_FILE, Skill, SkillError
from tools.support.redaction import scrub
from tools.support.text import part_of

MOST_FILES_NAMED = 100
INSTRUCTIONS = (
    "Skills say how certain jobs are done here. When a request fits one, read it with read_skill "
    "first, and follow it with the tools that you have. You cannot run its scripts. The skills are:"
)


def skill_tool(skills: Mapping[str, Skill]) -> Tool:
    listing = [f"- {name}: {skills[name].description}" for name in sorted(skills)]

    @tool(
        read_only=True,
        inside=True,
        untrusted=False,  # Only the operator can put a skill in the home.
        instructions=scrub("\n".join([INSTRUCTIONS, *listing])),
        internal=Internal(resource=resources.SKILLS),
    )
    def read_skill(name: str, file: str = "", part: int = 1) -> str:
        """Read the instructions of a skill, or one of its files.

        Args:
            name: Give the skill's name.
            file: Give a path in the skill's folder, or leave this out for the instructions.
            part: A long text comes in parts. Give the number of the part to read.
        """
        if name not in skills:
            raise ToolError(f"There is no such skill. The skills are: {', '.join(skills)}.")
        return part_of(_text(skills[name], posixpath.normpath(file or MAIN_FILE)), part)

    return read_skill


def _text(skill: Skill, file: str) -> str:
    """Return one file's text. The instructions are followed by the names of the other files."""
    others = [
        name
        for name in folders.own_files(skill.folder)
        if name != MAIN_FILE and "/." not in f"/{name}"  # Hidden files may hold a script's keys.
    ]
    named = ", ".join(others[:MOST_FILES_NAMED]) or "none"
    if len(others) > MOST_FILES_NAMED:
        named += f", and {len(others) - MOST_FILES_NAMED} more"
    if file == MAIN_FILE:
        text = skill.body or skill.description
        return f"{text}\n\n(This skill's other files: {named}.)" if others else text
    if file not in others:
        raise ToolError(f"This skill has no such file. Its files are: {named}.")
    try:
        return folders.text_of(skill.folder, file) or "The file is empty."
    except SkillError as error:
        raise ToolError(str(error)) from None
