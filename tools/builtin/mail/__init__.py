"""The mail tools. They reach a server only through `tools.connections.mailbox`."""
