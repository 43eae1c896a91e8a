"""The line editor for a real terminal. It handles history, pasting and Ctrl-C."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input.typeahead import clear_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.patch_stdout import patch_stdout

from tools.support.redaction import redact


class _PrivateHistory(FileHistory):
    """A history file that only its owner can read, with secrets redacted."""

    def store_string(self, string: str) -> None:
        with contextlib.suppress(OSError):  # A full disk must not end the chat.
            Path(str(self.filename)).touch(mode=0o600)
            super().store_string(redact(string))


class Editor:
    def __init__(self, history: Path) -> None:
        self._history = history
        self._session = self._new_session()

    async def read(self, prompt: str, is_question: bool) -> str | None:
        """Reads one message of any number of lines. Returns None if the operator leaves."""
        if is_question:  # Keys that were typed before a question must not answer it.
            clear_typeahead(self._session.input)
        try:
            with patch_stdout(raw=True):  # A reminder that falls due appears above the prompt.
                return await self._session.prompt_async(
                    [("bold ansigreen", prompt)], handle_sigint=False, set_exception_handler=False
                )
        except EOFError:
            return None
        except KeyboardInterrupt:
            return "" if self._session.default_buffer.text else None

    @contextlib.contextmanager
    def waiting(self, stop: Callable[[], None]) -> Iterator[None]:
        """During a turn, Ctrl-C calls `stop`, and a second one ends the program.

        Other keys are kept for the next prompt.
        """
        keyboard = self._session.input
        screen = self._session.output
        stopped = False

        def on_keys() -> None:
            nonlocal stopped
            for key in keyboard.read_keys():
                if key.key != Keys.ControlC:
                    store_typeahead(keyboard, [key])
                elif stopped:
                    signal.raise_signal(signal.SIGINT)
                else:
                    stopped = True
                    clear_typeahead(keyboard)
                    stop()

        with keyboard.raw_mode(), keyboard.attach(on_keys):
            screen.enable_bracketed_paste()
            screen.flush()
            try:
                yield
            finally:
                screen.disable_bracketed_paste()
                screen.flush()

    def reload_history(self) -> None:
        self._session = self._new_session()

    def _new_session(self) -> PromptSession[str]:
        keys = KeyBindings()

        @keys.add("escape", "enter")
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        return PromptSession(history=_PrivateHistory(self._history), key_bindings=keys)
