"""SMTP's DATA for a large mail. The library would hold the event loop while it escapes it all."""

import asyncio

import aiosmtplib
from aiosmtplib.protocol import PERIOD_REGEX, normalize_message_line_endings

PIECE = 128 << 10  # Bytes.


async def send(client: aiosmtplib.SMTP, content: bytes, seconds: float) -> None:
    """As `client.data`, whose errors it raises."""
    if len(content) <= PIECE or not (protocol := client.protocol):
        await client.data(content, timeout=seconds)
        return
    _expect(354, await client.execute_command(b"DATA", timeout=seconds))
    verdict, start = asyncio.create_task(protocol.read_response(seconds)), 0
    try:
        await asyncio.sleep(0)  # It listens from the first piece on: a server may refuse early.
        while start < len(content) and client.is_connected and not verdict.done():
            end = content.find(b"\n", start + PIECE) + 1 or len(content)
            lines = PERIOD_REGEX.sub(b"..", normalize_message_line_endings(content[start:end]))
            protocol.write(lines + b".\r\n" * (end == len(content)))
            start = end
            await asyncio.sleep(0)
        _expect(250, await verdict)
        if start < len(content):
            raise aiosmtplib.SMTPException("The server answered before the mail had ended.")
    finally:
        verdict.cancel()


def _expect(code: int, reply: aiosmtplib.SMTPResponse) -> None:
    if reply.code != code:
        raise aiosmtplib.SMTPDataError(reply.code, reply.message)
