"""The work that chat commands, the console, the command line and the runtime share.

A function here takes the `Db` and the person who acts, checks that person's right, and returns what
came of it or raises `errors.Refusal`. It neither parses a command nor answers one.
"""
