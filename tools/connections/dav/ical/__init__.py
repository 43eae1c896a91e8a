"""Reads and edits iCalendar files (RFC 5545), without touching the network.

Strangers write such files, so this code runs in a worker. Sayso's own process imports only `jobs`
and `records`.
"""
