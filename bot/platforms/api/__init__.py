"""The OpenAI-compatible API, through which other programs talk to Sayso for a person."""
