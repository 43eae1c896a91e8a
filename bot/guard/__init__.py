"""Decides what is trusted and what is private, and keeps private words from getting out."""
