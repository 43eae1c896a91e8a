"""What people say and press, on any platform.

`router` takes each event in, and `catalogue` lists the modules of commands. A command parses its
arguments and answers; the work that the console or the command line shares is in `bot.services`.
"""
