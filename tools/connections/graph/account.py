"""How one logs in for Graph, and the check that a login fits its mailbox."""

from yarl import URL

from tools.connections.graph import refusals, setting
from tools.connections.graph.client import Graph, Refusal
from tools.connections.login import Login
from tools.connections.providers import OAuth
from tools.i18n import N_
from tools.interface import ToolError
from tools.support.http import Http

LOGIN_URL = "https://login.microsoftonline.com"
OWN_MAILBOX_URL = "https://graph.microsoft.com/v1.0/me"
PERSONAL = "consumers"  # The tenant of all personal accounts. An organisation's is its domain.
RESOURCE = "https://graph.microsoft.com/"
PERMISSIONS = ("Mail.ReadWrite", "Mail.Send", "Calendars.ReadWrite", "Contacts.ReadWrite")
ADVICE = N_(
    "At https://entra.microsoft.com, register an application. Under Authentication, add the "
    "platform Mobile and desktop applications, with the redirect address http://localhost."
)


def oauth_for(tenant: str, is_shared: bool, by_device_code: bool) -> OAuth:
    permissions = ["User.Read", *(f"{name}.Shared" if is_shared else name for name in PERMISSIONS)]
    root = URL(LOGIN_URL) / tenant / "oauth2/v2.0"
    return OAuth(
        str(root / ("devicecode" if by_device_code else "authorize")),
        str(root / "token"),
        " ".join(["offline_access", *(RESOURCE + name for name in permissions)]),
        by_device_code,
        ADVICE,
        # With prompt=consent, a user is turned away even after an administrator has consented.
        parameters={"prompt": "select_account"},
        redirect_host="localhost",  # Entra's form refuses http://127.0.0.1.
        takes_any_path=False,
    )


def consent_link(tenant: str, client_id: str, oauth: OAuth) -> str:
    """The link at which an administrator consents for the whole organisation."""
    query = {"client_id": client_id, "scope": oauth.scope, "redirect_uri": "http://localhost"}
    return str((URL(LOGIN_URL) / tenant / "v2.0/adminconsent").with_query(query))


def check_granted(oauth: OAuth, granted: str) -> None:
    """Raise unless every permission was granted. An answer that lists none grants all."""
    given = {name.lower().removeprefix(RESOURCE) for name in granted.split()}
    asked = [name.removeprefix(RESOURCE) for name in oauth.scope.split() if RESOURCE in name]
    if given and (missing := [name for name in asked if name.lower() not in given]):
        raise ToolError(f"Microsoft did not grant {', '.join(missing)}. {refusals.CONSENT}")


async def check(login: Login, http: Http) -> str:
    """See who is logged in, and try the mail, calendar and contacts. Raises `ToolError`."""
    graph = Graph(login, http)
    await _check_user(graph)
    mailbox = setting.mailbox_of(login.url)
    try:
        await graph.get("/mailFolders/inbox", {"$select": "id"})
    except Refusal as refusal:
        # Graph also says "not found" of a shared mailbox that the user may not open.
        if refusal.status == 404 and setting.is_shared(login.url):
            words = refusals.of_graph(refusal.code) or refusals.of_graph("ErrorAccessDenied")
            raise ToolError(f"{mailbox} cannot be opened. {words}") from None
        raise
    await graph.get("/calendars", {"$select": "id", "$top": 1})
    await graph.get("/contacts", {"$select": "id", "$top": 1})
    return f"Logged in. The mail, calendar and contacts of {mailbox} answer. Nothing was sent."


async def _check_user(graph: Graph) -> None:
    """A browser may be logged in as somebody else, whose mail would then pass for the user's."""
    url = graph.login.url.with_user(None).with_path("/v1.0/me")
    wanted = {"$select": "mail,userPrincipalName,proxyAddresses"}
    me = (await graph.request("GET", url.with_query(wanted))).json()
    names = [me.get("mail"), me.get("userPrincipalName"), *(me.get("proxyAddresses") or ())]
    addresses = [name.lower().removeprefix("smtp:") for name in names if name]
    user = graph.login.url.user or ""
    if user.lower() not in addresses:
        raise ToolError(
            f"The login is that of {addresses[0] if addresses else 'somebody else'}, not of "
            f"{user}. Connect again, and choose that account in the browser."
        )
