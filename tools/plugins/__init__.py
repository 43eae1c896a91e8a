"""Python files, MCP servers and OpenAPI services, each turned into the same `Tool`."""
