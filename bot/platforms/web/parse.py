"""Turns what a person wrote or pressed in the browser into an event."""

from bot.chat.board import Posted, PostedFile
from bot.chat.events import (
    Address,
    Attachment,
    AttachmentKind,
    Passage,
    PassageKind,
    Pressed,
    Said,
    Sender,
    command_in,
    kind_of_file,
)


def said(here: Address, sender: Sender, posted: Posted, text: str, earlier: Posted | None) -> Said:
    """Parse a message, which may be a reply to an `earlier` one.

    `text` is as it was typed. The posted copy will not do, since codes are hidden in it.
    """
    command, words = command_in(text)
    passages = []
    attachments = [_attachment(file) for file in posted.files]
    if earlier:
        if (quoted := earlier.whole.text) and earlier.is_own:
            passages.append(Passage(PassageKind.REPLY, quoted, sender.name))
        elif quoted:
            passages.append(Passage(PassageKind.REPLY_TO_SAYSO, quoted))
        # A reply to a file is taken to ask about it. Sayso's own files are already stored, but its
        # pictures must be attached again for the model to see them.
        asked = (_attachment(file) for file in earlier.files)
        attachments += [one for one in asked if earlier.is_own or one.kind == AttachmentKind.PHOTO]
    return Said(
        here,
        sender,
        posted.ref,
        words,
        command,
        tuple(passages),
        answers=earlier.ref.id if earlier and not earlier.is_own else None,
        attachments=tuple(attachments),
        at=posted.at,
    )


def pressed(
    here: Address, sender: Sender, card: Posted, version: int, button: int
) -> Pressed | None:
    """Parse the press of a card's button, by its place. Returns None if the card has changed."""
    if card.version != version or not 0 <= button < len(card.buttons):
        return None
    return Pressed(here, sender, card.ref, card.buttons[button].data, is_genuine=True)


def _attachment(file: PostedFile) -> Attachment:
    kind = kind_of_file(file.media_type)
    return Attachment(kind, str(file.id), file.name, file.media_type, file.size)
