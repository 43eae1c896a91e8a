"""Sayso: a Telegram assistant that can act, and acts only on somebody's say-so."""
