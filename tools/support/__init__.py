"""What tools and the bot both use: translations, redaction, HTTP, times and worker processes."""
