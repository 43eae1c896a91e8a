"""Runs Sayso: wires its parts together, receives events, schedules jobs and delivers messages."""
