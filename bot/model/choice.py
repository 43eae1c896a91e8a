"""Sends each request to the chosen model, and to the fallback model if that fails."""

import dataclasses
import logging
from dataclasses import dataclass

from bot.model import Answer, Failure, ModelError, Progress, Prompt
from bot.model.client import Client
from bot.model.errors import NoTranscription
from tools import ToolError
from tools.i18n import N_

log = logging.getLogger(__name__)

CANNOT_LISTEN = N_(
    "My model cannot listen to recordings, so please write instead. For voice notes, an admin "
    "must set SAYSO_TRANSCRIBE_URL."
)


@dataclass(frozen=True)
class Models:
    by_name: dict[str, Client]  # The first is the default.
    fallback: Client | None
    transcriber: Client

    async def answer(self, prompt: Prompt, progress: Progress) -> Answer:
        chosen = self.by_name.get(prompt.model) or next(iter(self.by_name.values()))
        try:
            return await chosen.answer(prompt, progress)
        except ModelError as error:
            if not self.fallback or error.failure == Failure.TOO_LONG:
                raise
            log.warning("The fallback model takes over from a failed request: %s", error)
            try:
                answer = await self.fallback.answer(prompt, progress)
            except ModelError as second:
                log.warning("The fallback model failed too: %s", second)
                raise second if second.failure == Failure.TOO_LONG else error from None
            return dataclasses.replace(answer, in_place_of=error.failure)

    async def has_small_context(self, model: str) -> bool:
        chosen = self.by_name.get(model) or next(iter(self.by_name.values()))
        return await chosen.has_small_context(model)

    async def transcribe(self, name: str, audio: bytes) -> str:
        try:
            return await self.transcriber.transcribe(name, audio)
        except NoTranscription:
            raise ToolError(CANNOT_LISTEN) from None
