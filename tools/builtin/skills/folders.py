"""Reads the skills' folders. Each has a `SKILL.md`: YAML front matter, and then Markdown."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FOLDER = "skills"
MAIN_FILE = "SKILL.md"
LONGEST_NAME = 64
LONGEST_DESCRIPTION = 1024
LARGEST_FILE = 2_000_000  # Bytes.
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# A top-level key, and an unquoted value with the indented lines that continue it.
PLAIN_VALUE = re.compile(r"""^([\w-]+):[ \t]+([^\s"'|>].*(?:\n[ \t]+\S.*)*)""", re.MULTILINE)


class SkillError(Exception):
    """A skill or one of its files cannot be read. The message names the cause."""


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path  # The real path, with no link in it.


@dataclass(frozen=True)
class Found:
    """The skills of a home by name, and the cause for each folder that could not be loaded."""

    skills: dict[str, Skill] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # By the folder's path in the home.


def discover(home: Path) -> Found:
    """Load every skill. A broken one is recorded as a fault, and stops no other."""
    found = Found()
    try:
        entries = sorted((home / FOLDER).iterdir()) if os.path.lexists(home / FOLDER) else []
    except OSError as error:
        return Found(faults={FOLDER: f"It cannot be read: {error.strerror}."})
    loaded = []
    for entry in entries:
        if entry.name == MAIN_FILE:
            found.faults[_shown(entry)] = "It must be in a folder of its own."
            continue
        try:
            if not entry.name.startswith(".") and not entry.is_file():
                loaded.append((entry, _load(entry, home)))
        except SkillError as error:
            found.faults[_shown(entry)] = str(error)
        except OSError as error:
            found.faults[_shown(entry)] = f"It cannot be read: {error.strerror}."
    # Of two skills with one name, the one whose folder has that name wins over its copy.
    for entry, skill in sorted(loaded, key=lambda pair: pair[0].name != pair[1].name):
        if found.skills.setdefault(skill.name, skill) is not skill:
            found.faults[_shown(entry)] = f"Another skill already has the name {skill.name}."
    return found


def own_files(folder: Path, on_error: Callable[[OSError], None] | None = None) -> list[str]:
    """List a folder's files by their relative paths, leaving out any link that leads outside it.

    This list alone decides what can be read of a skill, and what a backup takes of it.
    """
    root = _real(folder)
    walk = os.walk(root, onerror=on_error)
    paths = (Path(parent, name) for parent, _folders, names in walk for name in names)
    inside = (path for path in paths if _real(path).is_relative_to(root) and path.is_file())
    return sorted(path.relative_to(root).as_posix() for path in inside)


def files_to_back_up(home: Path, on_error: Callable[[OSError], None]) -> list[Path]:
    """List the files of every skill, broken or not.

    A restore turns links into plain files, so following one would move its target into the skill.
    """
    top = home / FOLDER
    found = []
    for entry in sorted(top.iterdir()) if top.is_dir() else []:
        if entry.is_file() and not entry.is_symlink():
            found.append(entry)
        elif entry.is_dir() and not _holds(entry, home):
            found += (entry / name for name in own_files(entry, on_error))
    return found


def text_of(folder: Path, name: str) -> str:
    """Read a text file of a skill, given the folder's real path."""
    path = _real(folder / name)
    if not path.is_relative_to(folder):
        raise SkillError(f"{name} is a link that leads out of the skill's folder.")
    try:
        if not path.is_file():
            raise SkillError(f"There is no {name}.")
        if path.stat().st_size > LARGEST_FILE:
            raise SkillError(f"{name} is larger than {LARGEST_FILE // 1_000_000} MB.")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise SkillError(f"{name} is not text in UTF-8.") from None
    except OSError as error:
        raise SkillError(f"{name} cannot be read: {error.strerror}.") from None


def parse(text: str) -> tuple[str, str, str]:
    """Split a `SKILL.md` into its name, which may be empty, its description and its body."""
    match = FRONT_MATTER.match(text)
    if not match:
        raise SkillError(f"{MAIN_FILE} must begin with front matter between two lines of ---.")
    fields = _yaml(match[1]) or {}
    if not isinstance(fields, dict):
        raise SkillError("The front matter must have lines such as `description: …`.")
    name, description = _line(fields, "name"), _line(fields, "description")
    if not description:
        raise SkillError("The front matter has no description.")
    return name, description[:LONGEST_DESCRIPTION], text[match.end() :].strip()


def _load(entry: Path, home: Path) -> Skill:
    if not entry.is_dir():
        raise SkillError("It is neither a folder nor a link to one.")
    if _holds(entry, home):
        raise SkillError("It is a link to a folder that holds Sayso's home.")
    folder = _real(entry)
    name, description, body = parse(text_of(folder, MAIN_FILE))
    name = name or entry.name
    if len(name) > LONGEST_NAME or not name.isprintable():
        raise SkillError(f"The name must have at most {LONGEST_NAME} printable characters.")
    return Skill(name, description, body, folder)


def _yaml(text: str) -> Any:
    """Parse front matter, with every value as text.

    Other assistants forgive an unquoted colon, as in `description: Use when: …`, so many skills
    have one. If the text is not valid as it stands, it is tried with its plain values quoted.
    """
    import yaml

    def quote(match: re.Match[str]) -> str:
        return f"{match[1]}: {json.dumps(match[2], ensure_ascii=False)}"

    try:
        try:
            return yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError:
            return yaml.load(PLAIN_VALUE.sub(quote, text), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        problem = error.problem if isinstance(error, yaml.MarkedYAMLError) else error
        raise SkillError(f"The front matter is not valid YAML: {problem}.") from None


def _line(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise SkillError(f"The {key} must be text. Put it in quotes.")
    return " ".join(value.split())


def _holds(folder: Path, home: Path) -> bool:
    return _real(home).is_relative_to(_real(folder))


def _real(path: Path) -> Path:
    """Resolve links. Unlike `Path.resolve`, this does not raise for a link that loops."""
    return Path(os.path.realpath(path))


def _shown(entry: Path) -> str:
    return f"{FOLDER}/{entry.name}"
