"""Sayso: a chat assistant that can act, and acts only on somebody's say-so."""
