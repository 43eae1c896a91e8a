"""Small things that tools and the bot both use: HTTP, redaction, text, times and pauses."""
