"""What a tool is written with. Built-in tools and plugins use the same interface."""

from tools.declare import tool
from tools.declare_json import from_schema
from tools.interface import (
    Context,
    Field,
    File,
    Internal,
    InvalidArguments,
    OutcomeUnknown,
    Plan,
    Requester,
    Result,
    Source,
    Tool,
    ToolError,
)

__all__ = [
    "Context",
    "Field",
    "File",
    "Internal",
    "InvalidArguments",
    "OutcomeUnknown",
    "Plan",
    "Requester",
    "Result",
    "Source",
    "Tool",
    "ToolError",
    "from_schema",
    "tool",
]
