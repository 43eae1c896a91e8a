"""Reads and writes files. Incoming files are untrusted, so most of this runs in workers."""
