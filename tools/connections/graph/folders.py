"""Names a mailbox's folders by their paths, and keeps the id that Graph knows each by."""

import asyncio
from dataclasses import dataclass

from tools.connections.graph.client import Graph, Refusal, segment
from tools.connections.mail_folders import INBOX, Folders, FolderUse

# These names work in every language of a mailbox.
WELL_KNOWN = {
    "sentitems": FolderUse.SENT,
    "drafts": FolderUse.DRAFTS,
    "archive": FolderUse.ARCHIVE,
    "deleteditems": FolderUse.TRASH,
    "junkemail": FolderUse.JUNK,
}


@dataclass(frozen=True)
class FolderTree:
    folders: Folders
    names: dict[str, str]  # Each folder's full name, by its id.


class FolderIndex:
    """Caches the folders, and lists them again when it is asked for one that it does not know."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._well_known: dict[str, str] = {}  # Ids by name. They never change.
        self._tree = FolderTree(Folders({}), {})
        self._creating = asyncio.Lock()

    async def refresh(self) -> Folders:
        for name in ("inbox", *WELL_KNOWN):
            if name not in self._well_known and (id := await self._well_known_id(name)):
                self._well_known[name] = id
        names = {self._well_known["inbox"]: INBOX}
        await self._add_children("/mailFolders", "", names)
        uses = {self._well_known.get(name): [use] for name, use in WELL_KNOWN.items()}
        folders = Folders({name: uses.get(id, []) for id, name in names.items()})
        self._tree = FolderTree(folders, names)
        return folders

    async def cached(self) -> Folders:
        return self._tree.folders if self._tree.names else await self.refresh()

    async def id_of(self, name: str) -> str:
        """Raises `NoSuchFolder` if there is none of that name."""
        if name not in self._tree.names.values():
            name = (await self.refresh()).find(name)
        return next(id for id, known in self._tree.names.items() if known == name)

    async def create(self, name: str) -> str:
        """Make each level of a folder's path that is missing, and return the folder's name."""
        async with self._creating:
            name = (await self.refresh()).find_or_name(name)
            ids = {known: id for id, known in self._tree.names.items()}
            if name in ids:
                return name
            levels, parent = name.split("/"), "/mailFolders"
            for depth, level in enumerate(levels, 1):
                if not (id := ids.get("/".join(levels[:depth]))):
                    url, body = self._graph.url(parent), {"displayName": level}
                    id = (await self._graph.request("POST", url, body, expect=201)).json()["id"]
                parent = f"/mailFolders/{segment(id)}/childFolders"
            return (await self.refresh()).find(name)

    async def names_of(self, ids: set[str]) -> dict[str, str]:
        """Name folders by id. Hidden ones, such as that of purged mail, are left out."""
        if not ids <= self._tree.names.keys():
            await self.refresh()
        return self._tree.names

    async def _well_known_id(self, name: str) -> str | None:
        try:
            return str((await self._graph.get(f"/mailFolders/{name}", {"$select": "id"}))["id"])
        except Refusal as refusal:
            if refusal.status == 404 and name != "inbox":
                return None
            raise

    async def _add_children(self, path: str, prefix: str, names: dict[str, str]) -> None:
        """Graph lists only one level of folders at a time."""
        url = self._graph.url(path, {"$select": "displayName,childFolderCount", "$top": 250})
        children = [folder async for page in self._graph.pages(url) for folder in page["value"]]
        for folder in children:
            name = prefix + folder["displayName"]
            while name in names.values():  # A folder's own name may have a slash in it.
                name += "'"
            name = names.setdefault(folder["id"], name)
            if folder.get("childFolderCount"):
                below = f"/mailFolders/{segment(folder['id'])}/childFolders"
                await self._add_children(below, f"{name}/", names)
