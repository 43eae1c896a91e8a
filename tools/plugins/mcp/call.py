"""Makes one call to an MCP server, and decides whether a failed one may have had an effect."""

import contextlib
import contextvars
from collections.abc import Awaitable, Iterator

import httpx2
import mcp
from mcp import types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError

from tools import OutcomeUnknown, ToolError
from tools.plugins.mcp import login

REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND, types.INVALID_REQUEST)
CONNECT_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)

# The SDK sends a request from a task of its own, but in the caller's context.
_responses: contextvars.ContextVar[list[httpx2.Response]] = contextvars.ContextVar("responses")


async def note_response(response: httpx2.Response) -> None:
    """Record a call's HTTP response.

    This httpx hook exists because the SDK's errors omit the status.
    """
    responses = _responses.get([])
    # Keep responses up to the first that is no redirect. Later ones belong to other requests.
    if not responses or responses[-1].is_redirect:
        responses.append(response)


async def note_retry(request: httpx2.Request) -> None:
    """Forget a 401 or 403 when the request is retried with a renewed login.

    The retry may have an effect, so the first refusal no longer proves that nothing was done.
    """
    responses = _responses.get([])
    if responses and responses[-1].status_code in (401, 403):
        responses.pop()


@contextlib.contextmanager
def noting_responses() -> Iterator[list[httpx2.Response]]:
    """Collect the HTTP responses to the first request made inside the `with` block."""
    responses: list[httpx2.Response] = []
    token = _responses.set(responses)
    try:
        yield responses
    finally:
        _responses.reset(token)


def is_cut_off(responses: list[httpx2.Response], error: Exception) -> bool:
    """Whether an error calls for a new connection: the server, session or login is gone."""
    if isinstance(error, OAuthError):
        return isinstance(error, AuthorizationRequiredError)
    if responses:
        return responses[-1].status_code in (400, 401, 403, 404)
    return isinstance(error.__cause__, CONNECT_ERRORS)


def without_login(error: OAuthError, plugin: str) -> ToolError:
    """Return the error for a call that was not sent because the login failed."""
    if isinstance(error, AuthorizationRequiredError):
        command = login.command(plugin)
        return ToolError(f"The login has ended, and nothing was done. An admin must run: {command}")
    return ToolError(f"The login cannot be renewed just now ({error}), and nothing was done.")


async def settle(call: Awaitable[types.CallToolResult], plugin: str) -> types.CallToolResult:
    """Await a call and return its result.

    Raises `ToolError` if a failed call cannot have acted, and `OutcomeUnknown` if it may have.
    """
    try:
        with noting_responses() as responses:
            return await call
    except OAuthError as error:
        raise without_login(error, plugin) from None
    except mcp.MCPError as error:
        response = responses[-1] if responses else None
        if response is None and isinstance(error.__cause__, CONNECT_ERRORS):
            raise ToolError("The server is not reachable, and nothing was done.") from None
        if response is not None and response.status_code == 401:
            raise ToolError(
                "The server refuses the login (HTTP 401), and nothing was done. "
                f"An admin must give the plugin a valid token, or run: {login.command(plugin)}"
            ) from None
        said = f"{error} (HTTP {response.status_code})" if response else str(error)
        raise (ToolError if _refuses(response, error) else OutcomeUnknown)(said) from None
    except Exception as error:
        raise OutcomeUnknown(f"No usable answer came ({type(error).__name__}).") from None


def _refuses(response: httpx2.Response | None, error: mcp.MCPError) -> bool:
    """Whether the server itself rejected the call, so that it had no effect."""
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
