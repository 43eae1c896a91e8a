"""The part of `sayso connect` that chooses a Microsoft account, and logs in for Graph."""

import re
from collections.abc import Callable
from typing import NamedTuple

from rich.prompt import Confirm, Prompt
from yarl import URL

from bot.cli.questions import console, visit
from tools import ToolError
from tools.connections import consent, providers
from tools.connections.graph import account, refusals, setting
from tools.connections.oauth import Client, Grant
from tools.connections.providers import Provider, Servers
from tools.support.http import Http


class Choice(NamedTuple):
    url: URL  # The value of SAYSO_GRAPH_URL.
    tenant: str
    by_device_code: bool = False


def choose(
    provider: Provider | None, found: Servers, address: str, ask_address: Callable[[str], str]
) -> Choice | None:
    """Offer Graph if Microsoft takes the mail or runs the servers. Return None for no Graph.

    The host of a firm's website often announces mail servers that the firm does not use.
    """
    owners = [provider, *map(providers.of_server, found.values())]
    if not any(owner and owner.name == "Microsoft" for owner in owners):
        return None
    console.print(
        f"{address} is at Microsoft. What is it?\n"
        "  1  A work or school account: mail, calendar and contacts, through Microsoft Graph\n"
        "  2  An organisation's shared mailbox, through Microsoft Graph\n"
        "  3  A personal account, as at Outlook.com, through Microsoft Graph\n"
        "  4  None of these: use IMAP and SMTP, or other servers"
    )
    is_personal = bool(provider and provider.domains)  # Only that entry lists domains.
    kind = Prompt.ask("Choose", choices=["1", "2", "3", "4"], default="3" if is_personal else "1")
    if kind == "4":
        return None
    user = ask_address("The address of the person who logs in") if kind == "2" else address
    url = URL(account.OWN_MAILBOX_URL).with_user(user)
    if kind == "3":
        question = "Log in with a code to type on another device, instead of a link?"
        return Choice(url, account.PERSONAL, Confirm.ask(question, default=False))
    tenant = user.rpartition("@")[2]
    return Choice(setting.with_mailbox(url, address) if kind == "2" else url, tenant)


async def authorise(choice: Choice, client_id: str, http: Http) -> Grant:
    """Have the user grant access. Raises a `ToolError` that says who must do what."""
    oauth = account.oauth_for(choice.tenant, setting.is_shared(choice.url), choice.by_device_code)
    client, user = Client(token_url=oauth.token_url, id=client_id), choice.url.user or ""
    if choice.tenant != account.PERSONAL:
        # Microsoft asks for approval in the browser, and may never send the user back here.
        link = account.consent_link(choice.tenant, client_id, oauth)
        console.print(f"If Microsoft asks for approval, an administrator must open:\n\n{link}\n")
    try:
        if choice.by_device_code:
            issued = await consent.by_device_code(oauth, client, http, show_code)
        else:
            issued = await consent.in_browser(oauth, client, user, http, _visit)
    except ToolError as error:
        raise ToolError(refusals.of_login(str(error)) or str(error)) from None
    account.check_granted(oauth, issued.scope)
    return Grant(user=user, hosts=[choice.url.host or ""], client=client, issued=issued)


def show_code(code: consent.DeviceCode) -> None:
    console.print(f"Open {code.verification_uri} and enter the code {code.user_code}")


async def _visit(link: str) -> str:
    """Some refusals stay on Microsoft's page, so their code may be pasted instead."""
    console.print("If Microsoft's page shows an AADSTS code, docs/accounts.md says what to do.")
    pasted = await visit(link)
    if re.match(r"AADSTS\d+", pasted):
        raise ToolError(pasted)
    return pasted
