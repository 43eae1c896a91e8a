"""A mail as its plan has settled it. Its card and its bytes are both made from this one value."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import pydantic

from tools import Field, File, ToolError
from tools.connections.mailbox import MailRef
from tools.i18n import N_
from tools.interface import Arguments


class Forward(pydantic.BaseModel, frozen=True):
    """The mail that is passed on. Its attachments, and a long text, are planned files."""

    text: str  # Its heading and text, or only their beginning if there is a `text_file`.
    text_file: str = ""  # The planned file that holds all of a long text. It is not attached.
    attachments: list[str] = []


class Quotation(pydantic.BaseModel, frozen=True):
    """What a reply repeats of its original. Exactly one of the two fields is set."""

    file: str = ""  # The planned file that holds it, if the reply goes only to its author.
    text: str = ""  # Otherwise it is on the card, and it is sent only if a person approves that.


class Additions(pydantic.BaseModel, frozen=True):
    """What a plan adds to the call's arguments. It is stored as `Plan.state`."""

    mailbox: str = ""  # The identity of the mailbox that holds the answered or forwarded mail.
    reply_address: str = ""
    references: list[str] = []  # The Message-IDs of the thread that it continues.
    forwarded: Forward | None = None
    original: MailRef | None = None  # The mail to mark as answered.
    quotation: Quotation | None = None
    signature: str = ""

    def stored(self) -> dict[str, Any] | None:
        return self.model_dump(mode="json", exclude_defaults=True) or None


class OutgoingMail(Additions, frozen=True):
    """The whole mail: the call's arguments, and what its plan has added."""

    to: list[str]
    subject: str
    body: str
    cc: list[str] = []
    bcc: list[str] = []
    attachments: list[str] = []  # The names of files in the chat.

    @classmethod
    def of(cls, arguments: Arguments, planned: dict[str, Any] | None) -> Self:
        """Make a call's mail from its arguments and its stored `Additions`."""
        return cls.model_validate(arguments | (planned or {}))

    @property
    def recipients(self) -> list[str]:
        return list(dict.fromkeys([*self.to, *self.cc, *self.bcc]))

    def without_attachments(self) -> Self:
        forwarded = self.forwarded and self.forwarded.model_copy(update={"attachments": []})
        return self.model_copy(update={"attachments": [], "forwarded": forwarded})

    def written_fields(self) -> list[Field]:
        """Make the card's lines for what the call's arguments say."""
        return [
            *_listing(N_("To"), self.to),
            *_listing(N_("Cc"), self.cc),
            *_listing(N_("Bcc"), self.bcc),
            Field(N_("Subject"), self.subject),
            *_listing(N_("Attachments"), self.attachments),
            Field("", self.body, block=True),
        ]

    def added_fields(self) -> list[Field]:
        """Make the card's lines for what the plan has added."""
        fields = []
        if self.signature:
            fields.append(Field(N_("Signature"), self.signature, block=True))
        if self.quotation and self.quotation.file:
            fields.append(
                Field(N_("The original is quoted. Open shows it as"), self.quotation.file)
            )
        elif self.quotation:
            label = N_(
                "Not only its sender gets this, so the original is quoted only on a yes here"
            )
            fields.append(Field(label, self.quotation.text, block=True))
        if forward := self.forwarded:
            fields += _listing(N_("With its attachments"), forward.attachments)
            shown = f"{forward.text}…" if forward.text_file else forward.text
            fields.append(Field("", shown, block=True))
            if forward.text_file:
                label = N_("That is only its beginning. All of it is sent, and Open shows it as")
                fields.append(Field(label, forward.text_file))
        if self.reply_address:
            fields.append(Field(N_("Replies go to"), self.reply_address))
        return fields

    def text(self, planned_files: Sequence[File], is_approved: bool) -> str:
        """Return the body and the signature, followed by the quoted or forwarded text.

        `is_approved` says that a person saw the card, which a rule or a standing yes does not.
        """

        def planned(name: str) -> str:
            return _picked([name], _by_name(planned_files))[name].decode()

        parts = [self.body, self.signature]
        if self.quotation and self.quotation.file:
            parts.append(planned(self.quotation.file))
        elif self.quotation and is_approved:
            parts.append(self.quotation.text)
        if forward := self.forwarded:
            parts.append(planned(forward.text_file) if forward.text_file else forward.text)
        return "\n\n".join(filter(None, parts))

    def files(
        self, chat_files: Mapping[str, bytes], planned_files: Sequence[File]
    ) -> dict[str, bytes]:
        """Return the content of each attachment that the card named."""
        passed_on = self.forwarded.attachments if self.forwarded else []
        return _picked(self.attachments, chat_files) | _picked(passed_on, _by_name(planned_files))


def _listing(label: str, items: Sequence[str]) -> list[Field]:
    return [Field(label, ", ".join(items))] if items else []


def _by_name(files: Sequence[File]) -> dict[str, bytes]:
    return {file.name: file.content for file in files}


def _picked(names: Sequence[str], contents: Mapping[str, bytes]) -> dict[str, bytes]:
    if gone := [name for name in names if name not in contents]:
        raise ToolError(f"Not sent: {', '.join(gone)} is no longer kept.")
    return {name: contents[name] for name in names}
