"""Telegram and a model for other bots than Sayso. They take what the real services take.

The doubles that they build on also refuse whatever breaks one of Sayso's own rules.
"""

import contextlib
import inspect
import json

from aiohttp import web

from tests.doubles import model, telegram

USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}


class Telegram(telegram.Telegram):
    """Markup stays in a message's text, and `on_sent` hears of each edit too."""

    async def _answer(self, request, method, parameters):
        if request.content_type != "application/json":
            parameters = {name: _from_form(name, value) for name, value in parameters.items()}
        return await super()._answer(request, method, parameters)

    async def _do(self, method, parameters):
        match method:
            case "getUpdates":
                return await self._poll({"allowed_updates": [], "timeout": 0} | parameters)
            case "sendMessage" | "sendRichMessage" | "editMessageText":
                text = parameters.get("text") or json.dumps(parameters["rich_message"])
                number = parameters.get("message_id") or next(self.ids)
                sent = telegram.Sent(number, {"chat_id": parameters["chat_id"], "text": text})
                self.on_sent(sent)
                return sent.as_json()
            case "deleteWebhook" if parameters.get("drop_pending_updates"):
                self.unconfirmed = []
            case "getMyCommands":
                return []
            case "getFile":
                return await super()._do(method, parameters)
            case "getMe" | "getWebhookInfo":
                return {"has_custom_certificate": False} | await super()._do(method, parameters)
        return True


def _from_form(name, value):
    """In a form, whatever is not text is written as JSON."""
    with contextlib.suppress(ValueError, TypeError):
        return value if name == "text" else json.loads(value)
    return value


class Model(model.Model):
    """Answers any history with the text or the calls that `otherwise` gives, streamed or whole."""

    async def _serve(self, http):
        self.requests.append(request := model.Request(await http.json(), http.headers))
        text = await text if inspect.isawaitable(text := self.otherwise(request)) else text
        about = {"id": "chatcmpl-1", "created": 1, "model": request.body["model"]}
        text, calls = (text, {}) if isinstance(text, str) else (text.text, _tool_calls(text))
        finish = "tool_calls" if calls else "stop"
        if not request.body.get("stream"):
            message = {"role": "assistant", "content": text} | calls
            choices = [{"index": 0, "message": message, "finish_reason": finish}]
            whole = {"object": "chat.completion", "choices": choices, "usage": USAGE}
            return web.json_response(about | whole)
        chunks = [
            model.chunk(role="assistant", content="", **calls),
            *(model.chunk(content=text[at : at + 24]) for at in range(0, len(text), 24)),
            model.chunk(finish),
            {"choices": [], "usage": USAGE},
        ]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):  # A bot may hang up before the end.
            await response.prepare(http)
            for chunk in chunks:
                event = about | {"object": "chat.completion.chunk"} | chunk
                await response.write(f"data: {json.dumps(event)}\n\n".encode())
            await response.write_eof(b"data: [DONE]\n\n")
        return response


def _tool_calls(reply):
    calls = []
    for index, made in enumerate(reply.calls):
        function = {"name": made["name"], "arguments": made["arguments"]}
        calls.append({"index": index, "id": made["id"], "type": "function", "function": function})
    return {"tool_calls": calls}
