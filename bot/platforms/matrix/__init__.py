"""The Matrix platform, including encrypted rooms. Only this package imports matrix-nio."""

from tools.i18n import N_

INSTRUCTIONS = N_(
    "Register a new account for Sayso on your homeserver, with a password. Do not sign in to it "
    "with a chat app, since Sayso must be the one to set up its encryption. You need the "
    "homeserver's URL, the account's id (as in @sayso:example.org) and the password."
)
QUESTIONS = {
    "MATRIX_HOMESERVER": N_("Homeserver, such as https://matrix.example.org"),
    "MATRIX_USER": N_("The bot's account, such as @sayso:example.org"),
    "MATRIX_PASSWORD": N_("Its password"),
}
