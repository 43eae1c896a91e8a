"""The tools that read and query a chat's files. The readers are in `tools.documents`."""
