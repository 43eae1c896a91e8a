"""Logins to mailboxes, calendars and address books, and the protocols that reach them."""
