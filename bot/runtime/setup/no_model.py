"""What stands in for the model while the console runs and none has been chosen."""

from bot.model import Answer, Failure, ModelError, Progress, Prompt


class NoModel:
    """Fails every request. Otherwise chats would go to the default server, which nobody chose."""

    async def answer(self, prompt: Prompt, progress: Progress) -> Answer:
        raise ModelError(Failure.NO_SUCH_MODEL, "No model is set up.")

    async def transcribe(self, name: str, audio: bytes) -> str:
        raise ModelError(Failure.NO_SUCH_MODEL, "No model is set up.")

    async def has_small_context(self, model: str) -> bool:
        return False
