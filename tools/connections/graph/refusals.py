"""Explains Microsoft's usual refusals, in words that say who must do what."""

import re

CONSENT = "An administrator of the organisation must consent to the application."
_REGISTRAR = "Whoever registered the application must"

# Each explanation, with the AADSTS numbers of the refusals at login that it covers.
_AT_LOGIN = {
    CONSENT: (65001, 90094, 90095, 900941),
    "Consent was not given. Log in again and accept, or have an administrator consent.": (65004,),
    "The organisation's security defaults block this login, as they do any by device code. "
    "Connect again, and log in with a browser.": (530035,),
    "A Conditional Access policy blocks this login. If you used a device code, log in with a "
    "browser. Otherwise an administrator must find the policy in Entra's sign-in logs, and "
    "allow the application.": (53000, 53001, 53002, 53003, 530032, 530036),
    "The account's owner must log in again, with their second factor.": (50076, 50078, 50079),
    f"{_REGISTRAR} add the redirect address http://localhost, under Authentication, "
    "Mobile and desktop applications.": (50011, 500113, 900971),
    f"{_REGISTRAR} list http://localhost under Mobile and desktop applications, and not under Web "
    "or Single-page. A device code also needs Allow public client flows.": (
        70002,
        7000218,
        9002327,
    ),
    f"Microsoft knows no such application for this account. {_REGISTRAR} check its Application "
    "(client) ID, and its supported account types.": (700016, 700038, 50194, 9002331, 9002332),
    "An administrator must assign the user to the application, under Enterprise applications, "
    "Users and groups.": (50105,),
    "The account is not in this organisation. Connect again, and choose the right kind "
    "of account.": (50020, 50034, 90002),
    "An administrator must enable the account or the application again.": (50057, 7000112),
    "The login has expired or was revoked, as by a new password. The account's owner must log in "
    "again, with /connect or sayso connect.": (50133, 50173, 70000, 70008, 70043, 700082, 700084),
}

_NO_MAILBOX = (
    "The account has no mailbox in Microsoft's cloud. An administrator must give it a licence "
    "with Exchange Online. For a mailbox on the firm's own server, use IMAP."
)
# The explanation of each of Graph's error codes.
_OF_GRAPH = {
    "MailboxNotEnabledForRESTAPI": _NO_MAILBOX,
    "MailboxNotSupportedForRESTAPI": _NO_MAILBOX,
    "OrganizationFromTenantGuidNotFound": _NO_MAILBOX,
    "ErrorInvalidUser": "No mailbox has that address. Whoever connects it must check the address.",
    "ErrorAccessDenied": "The user has no access to this. For a shared mailbox, an administrator "
    "must give them Full Access, in the Exchange admin center.",
    "ErrorSendAsDenied": "An administrator must give the user Send As for this address, in the "
    "Exchange admin center.",
}


def of_login(said: str) -> str:
    """Explain the AADSTS code in what Microsoft said. Return "" if there is no known one."""
    for number in re.findall(r"AADSTS(\d{1,9})\b", said):
        for words, numbers in _AT_LOGIN.items():
            if int(number) in numbers:
                return f"AADSTS{number}: {words}"
    return ""


def of_graph(code: str) -> str:
    """Explain one of Graph's error codes. Return "" if it is no known one."""
    return _OF_GRAPH.get(code, "")
