"""The web console. Its pages are thin: they call the services that the chat's commands call."""
