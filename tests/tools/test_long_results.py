"""A result that is too long ends on a whole item, and says how many are missing."""

import json

from hypothesis import given
from hypothesis import strategies as st

from tools.support.long_results import NOTE, cut


@given(st.lists(st.text('a"]},\n', max_size=5), min_size=40, max_size=60), st.integers(90, 400))
def test_json_stays_valid_and_its_count_right_when_cut_twice(titles, longest):
    items = [{"title": title} for title in titles]
    text = cut(cut(json.dumps({"events": items, "notes": ["kept"]}), 500), longest)
    body = NOTE.sub("", text)
    assert len(body) <= longest
    assert json.loads(body) == {"events": items[: -int(NOTE.search(text)[1])], "notes": ["kept"]}


def test_text_ends_on_a_whole_line():
    text = cut("\n".join(f"line {number:03}" for number in range(100)), 95)
    assert "line 009\n(Cut: the last 90 lines are missing." in text
