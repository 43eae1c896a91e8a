"""`Page`, with which a module declares its place in the navigation, its views and its actions."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from aiohttp import web

from bot.console.visit import Visit
from storage import Db
from storage.people import Person
from storage.values import Role

LARGEST_FORM = 1 << 20  # Bytes.

Handler = Callable[[Visit], Awaitable[web.StreamResponse]]
# Returns any value whose `repr` changes whenever a view's live regions should. It must be cheap.
Version = Callable[[Db, Visit], object]


@dataclass(frozen=True)
class Route:
    """A view, which answers GET, or an action, which answers POST."""

    page: "Page"
    method: str
    path: str
    handler: Handler
    for_admins: bool
    version: Version | None = None
    largest_body: int = LARGEST_FORM

    def allows(self, person: Person) -> bool:
        return self.page.allows(person) and (not self.for_admins or person.role == Role.ADMIN)


@dataclass
class Page:
    """One entry in the navigation, with all the addresses below its own."""

    path: str
    title: str  # Marked with `N_`.
    icon: str  # One of those in `templates/icons.html`.
    for_admins: bool = False
    count: Callable[[Db, Person], int] | None = None  # The number beside it in the navigation.
    routes: list[Route] = field(default_factory=list, repr=False)

    def allows(self, person: Person) -> bool:
        return not self.for_admins or person.role == Role.ADMIN

    def view(
        self, below: str = "", *, for_admins: bool = False, version: Version | None = None
    ) -> Callable[[Handler], Handler]:
        """Declare a GET handler, which must change nothing. With a `version`, it updates live."""

        def declare(handler: Handler) -> Handler:
            self.routes.append(Route(self, "GET", self.path + below, handler, for_admins, version))
            return handler

        return declare

    def action(
        self, below: str, *, for_admins: bool = False, largest_body: int = LARGEST_FORM
    ) -> Callable[[Handler], Handler]:
        """Declare a POST handler. A `Refusal` that it raises is shown in the form that was sent."""

        def declare(handler: Handler) -> Handler:
            path = self.path + below
            self.routes.append(Route(self, "POST", path, handler, for_admins, None, largest_body))
            return handler

        return declare
