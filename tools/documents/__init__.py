"""Reads and writes files. Strangers write them, so most of this runs in workers."""
