"""The part of `sayso connect` that chooses a Microsoft account, and logs in for Graph."""

import re
from collections.abc import Callable

from rich.prompt import Confirm, Prompt

from bot.cli.questions import console, visit
from bot.services import login_trials
from bot.services.login_trials import MicrosoftKind, OAuthPlan
from tools import ToolError
from tools.connections import consent
from tools.connections.oauth import Client, Grant
from tools.support.http import Http

KINDS = {"1": MicrosoftKind.WORK, "2": MicrosoftKind.SHARED, "3": MicrosoftKind.PERSONAL}


def choose(
    likeliest: MicrosoftKind, address: str, ask_address: Callable[[str], str]
) -> OAuthPlan | None:
    """Offer Graph for an address at Microsoft. Return None for no Graph."""
    console.print(
        f"{address} is at Microsoft. What is it?\n"
        "  1  A work or school account: mail, calendar and contacts, through Microsoft Graph\n"
        "  2  An organisation's shared mailbox, through Microsoft Graph\n"
        "  3  A personal account, as at Outlook.com, through Microsoft Graph\n"
        "  4  None of these: use IMAP and SMTP, or other servers"
    )
    default = next(number for number, kind in KINDS.items() if kind == likeliest)
    if not (kind := KINDS.get(Prompt.ask("Choose", choices=[*KINDS, "4"], default=default))):
        return None
    is_shared = kind == MicrosoftKind.SHARED
    user = ask_address("The address of the person who logs in") if is_shared else address
    question = "Log in with a code to type on another device, instead of a link?"
    by_device_code = kind == MicrosoftKind.PERSONAL and Confirm.ask(question, default=False)
    return login_trials.graph_plan(kind, address, user, by_device_code)


async def authorise(plan: OAuthPlan, client_id: str, http: Http) -> Grant:
    """Have the user grant access. Raises a `ToolError` that says who must do what."""
    oauth = plan.oauth
    client = Client(token_url=oauth.token_url, id=client_id)
    # Microsoft asks for approval in the browser, and may never send the user back here.
    if link := plan.consent_link(client_id):
        console.print(f"If Microsoft asks for approval, an administrator must open:\n\n{link}\n")
    with login_trials.explaining_refusals():
        if oauth.by_device_code:
            issued = await consent.by_device_code(oauth, client, http, show_code)
        else:
            issued = await consent.in_browser(oauth, client, plan.user, http, _visit)
    return plan.grant(client, issued)


def show_code(code: consent.DeviceCode) -> None:
    console.print(f"Open {code.verification_uri} and enter the code {code.user_code}")


async def _visit(link: str) -> str:
    """Some refusals stay on Microsoft's page, so their code may be pasted instead."""
    console.print("If Microsoft's page shows an AADSTS code, docs/accounts.md says what to do.")
    pasted = await visit(link)
    if re.match(r"AADSTS\d+", pasted):
        raise ToolError(pasted)
    return pasted
