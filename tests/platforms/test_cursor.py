from hypothesis import given
from hypothesis import strategies as st

from bot.chat.cursor import Cursor


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(100, 2000)), min_size=1))
def test_the_cursor_stays_small_and_never_goes_back(steps):
    cursor, now, taken = Cursor.of(None, 0), 0, {}
    for chat, seconds in steps:
        taken[str(chat)] = now = now + seconds
        cursor.advance(str(chat), now)
        cursor.advance(str(chat), now - 50)
        cursor.raise_floor(now - 600)
        cursor = Cursor.of(str(cursor), now)
    assert all(cursor.last_in(chat) >= position for chat, position in taken.items())
    assert (cursor.began, cursor.last_in("quiet")) == (0, max(0, now - 600))
    assert len(cursor.ahead) <= 6
