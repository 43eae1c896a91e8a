"""Telegram: intake, parsing, rendering and sending. Nothing else imports its library."""
