"""Measurements of the real process, among the tests' servers on loopback. See docs/figures.md."""
