"""Setting Sayso up, for the terminal's first run and the console alike.

`bot.settings.questions` lists what is asked. `trials` tries the answers, and `live` puts them to
use in a running bot.
"""
