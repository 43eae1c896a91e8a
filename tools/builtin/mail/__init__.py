"""Sending mail, and the operator's mailbox."""
