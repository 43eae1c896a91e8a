"""One call to an MCP server, and what its failure proves."""

import contextvars
from collections.abc import Awaitable

import httpx2
import mcp
from mcp import types

from tools import OutcomeUnknown, ToolError

REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND, types.INVALID_REQUEST)
NEVER_LEFT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)

# The SDK sends a request from a task of its own, but in the caller's context.
_responses: contextvars.ContextVar[list[httpx2.Response]] = contextvars.ContextVar("responses")


async def note_response(response: httpx2.Response) -> None:
    """An HTTP client's hook. The SDK's errors do not say which status lay behind them."""
    responses = _responses.get([])
    # After a redirect comes the call's own response. After that come only other requests'.
    if not responses or responses[-1].is_redirect:
        responses.append(response)


async def settle(call: Awaitable[types.CallToolResult]) -> types.CallToolResult:
    """Raises `ToolError` if the call cannot have acted, and `OutcomeUnknown` if it may have."""
    responses: list[httpx2.Response] = []
    token = _responses.set(responses)
    try:
        return await call
    except mcp.MCPError as error:
        response = responses[-1] if responses else None
        if response is None and isinstance(error.__cause__, NEVER_LEFT):
            raise ToolError("The server is not reachable, and nothing was done.") from None
        said = f"{error} (HTTP {response.status_code})" if response else str(error)
        raise (ToolError if _refuses(response, error) else OutcomeUnknown)(said) from None
    except Exception as error:
        raise OutcomeUnknown(f"No usable answer came ({type(error).__name__}).") from None
    finally:
        _responses.reset(token)


def _refuses(response: httpx2.Response | None, error: mcp.MCPError) -> bool:
    if response is None:
        return error.code in REFUSALS
    if response.is_client_error:
        return True
    # For any other response, the SDK makes up an error, with a code that a server uses to refuse.
    kind = response.headers.get("content-type", "").lower()
    from_server = response.status_code == 200 and kind.startswith(
        ("application/json", "text/event-stream")
    )
    return from_server and error.code in REFUSALS
