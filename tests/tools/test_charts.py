"""Charts, judged by their pixels and by what is written where."""

import datetime
import decimal
import io
import itertools
import math
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import font_manager
from matplotlib.text import Text
from PIL import Image, ImageChops, ImageColor

from tests.doubles.model import call, mail
from tools import ToolError, i18n
from tools.builtin import chart
from tools.builtin.chart import canvas, design, fonts, scales

KINDS = ["bar", "line", "pie"]
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
DAYS = [str(datetime.date(2026, 11, 3) + datetime.timedelta(n)) for n in range(90)]
# matplotlib warns when it draws a box for a letter, or cannot lay an axis out.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def own_decimals():
    """A chart is drawn in a worker, so its rounding leaves no flag for other code to find."""
    with decimal.localcontext():
        yield


@pytest.fixture
def system_fonts(monkeypatch, tmp_path):
    """The machine's only folder of fonts, empty at first."""
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [*map(str, tmp_path.iterdir())])
    return tmp_path


@pytest.fixture
def written(monkeypatch):
    """Each text that is drawn, with its box (y points up) and its rotation."""
    texts, draw = {}, Text.draw

    def record(self, renderer):
        draw(self, renderer)
        if self.get_visible() and self.get_text():
            texts[self.get_text()] = self.get_window_extent(renderer), self.get_rotation()

    monkeypatch.setattr(Text, "draw", record)
    return texts


def drawn(kind, *rows, labels=None, title="T", named=False, **options):
    labels = labels or [f"L{n}" for n in range(len(rows[0]))]
    series = [(f"S{n}" if named else "", row) for n, row in enumerate(rows)]
    return Image.open(io.BytesIO(chart.draw(kind, title, labels, series, options))).convert("RGB")


def mask(picture, number):
    """White where the picture has a series' colour."""
    colour = Image.new("RGB", picture.size, ImageColor.getrgb(canvas.COLOURS[number]))
    return ImageChops.difference(picture, colour).convert("L").point(lambda v: 0 if v else 255)


def area(picture, number):
    return mask(picture, number).histogram()[255]


def box(picture, number):
    """The left, top, right and bottom of all that has a series' colour."""
    return mask(picture, number).getbbox()


def overlap(written):
    boxes = [box for box, rotation in written.values() if rotation in (0, 90)]
    return any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def looks(text):
    return drawn("bar", [1], title=text)


async def test_a_chart_is_sent_and_can_be_mailed(bot, model, member, mails):
    series = [{"name": "_Выручка $ and $", "values": [1, None, 3]}]
    drawing = call(
        "make_chart", kind="bar", title="销售额", labels=["一月", "2월", "مارس"], series=series
    )
    model.script(drawing, mail(attachments=["chart.png"]))
    await member.taps(await member.says("Chart it, and mail it"), "Approve")
    picture = member.sees[0]
    assert picture.method == "sendPhoto" and picture.file[1].startswith(b"\x89PNG")
    assert next(mails[0].iter_attachments()).get_content() == picture.file[1]


@pytest.mark.parametrize("kind", ["bar", "pie"])
async def test_a_series_for_each_label_is_one_series(bot, member, kind):
    def chart(**values):
        series = [{"name": name, "values": one} for name, one in values.items()]
        return call("make_chart", kind=kind, title="Sold", labels=["Tea", "Jam"], series=series)

    await member.gets(chart(tea=[12], jam=[7]))
    await member.gets(chart(**{"": [12, 7]}))
    apart, together = (seen.file[1] for seen in member.sees if seen.method == "sendPhoto")
    assert apart == together
    assert "one value for each label" in await member.gets(chart(jam=[7], tea=[12]))


@pytest.mark.parametrize("unit", [1, 1e-300, 1e15, 1e300])
def test_a_bar_is_as_long_as_its_value(unit):
    picture = drawn("bar", [4 * unit], [-2 * unit], [unit], [None])
    sizes = [area(picture, number) / area(picture, 0) for number in range(4)]
    assert sizes == pytest.approx([1, 0.5, 0.25, 0], abs=0.02)


def test_bars_show_their_values_beyond_their_ends(written):
    drawn("bar", [1234.5, -21, None, 0.01234])
    heights = [written[text][0].y0 for text in ("−21", "0", "0.01234", "1,234.50")]
    assert heights == sorted(heights)


@pytest.mark.parametrize(("count", "turn"), [(3, 0), (60, 90), (61, None)])
def test_crowded_values_stand_upright_or_are_left_out(written, count, turn):
    drawn("bar", [1234] * count)
    assert written.get("1,234", [None])[-1] == turn


def test_one_spike_among_the_most_bars_shows():
    flat = [0] * design.MOST_POINTS
    assert drawn("bar", [9, *flat[1:]], flat) != drawn("bar", [9, *flat[1:-2], 5, 0], flat)


def test_a_line_breaks_at_a_missing_value():
    assert area(drawn("line", [1, None, 3]), 0) < 400 < area(drawn("line", [1, 2, 3]), 0)


def test_a_lone_point_among_many_shows():
    assert area(drawn("line", [None] * 50 + [1] + [None] * 50), 0) > 30


def test_many_labels_are_thinned_and_slanted(written):
    drawn("line", list(range(90)), labels=[f"Day {n}" for n in range(90)])
    days = {text: turn for text, (_box, turn) in written.items() if text.startswith("Day")}
    assert days == {f"Day {n}": 40 for n in range(0, 90, 3)}


@pytest.mark.parametrize("unit", [1, 5e307])
def test_a_slice_is_as_large_as_its_share(unit):
    picture = drawn("pie", [3 * unit, unit, 0])
    shares = [area(picture, number) / (math.pi * 290**2) for number in range(3)]
    assert shares == pytest.approx([0.75, 0.25, 0], abs=0.02)


def test_a_pie_of_one_slice_is_whole():
    assert area(drawn("pie", [7]), 0) == pytest.approx(math.pi * 290**2, rel=0.02)


def test_every_slice_has_a_row_of_its_own_in_the_legend(written):
    drawn("pie", [986] + [1] * 14)
    rows = [-written[f"L{n}: 1 (0.1%)"][0].y0 for n in range(1, 15)]
    assert min(b - a for a, b in itertools.pairwise(rows)) > canvas.TEXT_SIZE


def test_a_pie_of_too_many_slices_joins_the_smallest(written):
    drawn("pie", list(range(1, 25)))
    assert "… (+5): 15 (5.0%)" in written


@pytest.mark.parametrize("kind", KINDS)
def test_long_text_is_not_clipped(kind):
    picture = drawn(kind, [1e17, 1], labels=["東" * 99, "W" * 99], title="Wide words " * 99)
    blank = Image.new("RGB", picture.size, "white")
    left, top, right, bottom = ImageChops.difference(picture, blank).getbbox()
    assert min(left, top, picture.width - right, picture.height - bottom) > 10
    assert max(picture.size) < 2000


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(NUMBERS, max_size=4), st.sampled_from("xy"), st.sampled_from([0, 4]))
def test_an_axis_spans_any_values_in_a_few_distinct_steps(values, axis, steps):
    scale = scales.NumberScale(values)
    positions = [scale.position(value) for value in values]
    with canvas.blank([]) as axes:
        scale.mark(axes, axis, positions, steps)
        low, high = getattr(axes, f"get_{axis}lim")()
        texts = [text.get_text() for text in getattr(axes, f"get_{axis}ticklabels")()]
    assert all(-0.01 < (position - low) / (high - low) < 1.01 for position in positions)
    assert 2 <= len(set(texts)) == len(texts) <= 9


def test_ninety_dates_get_a_few_level_ticks(written):
    drawn("line", list(range(90)), labels=DAYS)
    dates = {text: turn for text, (_box, turn) in written.items() if text[:3].isalpha()}
    ticks = ["Nov 3\n2026", "Nov 17", "Dec 1", "Dec 15", "Dec 29", "Jan 12\n2027", "Jan 26"]
    assert dates == dict.fromkeys([*ticks, "T"], 0)


@pytest.mark.parametrize(("language", "tick"), [("ru", "17 нояб."), ("zh-Hant", "11月17日")])
def test_dates_are_in_the_reader_s_language(written, language, tick):
    with i18n.speaking(language):
        drawn("bar", list(range(90)), labels=DAYS)
    assert tick in written


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.sampled_from([1, 60, 3600, 86400, 31 * 86400, 3650 * 86400]),
    st.sets(st.integers(0, 200), min_size=2, max_size=20),
)
def test_any_dates_get_ticks_within_their_span(step, counts):
    start = datetime.datetime.fromisoformat("2026-01-30")
    moments = [start + datetime.timedelta(seconds=step * count) for count in counts]
    ticks = scales.date_ticks(moments)
    assert ticks
    assert min(moments) <= min(ticks) <= max(ticks) <= max(moments)
    assert len(scales.date_texts(ticks)) == len(ticks) <= 16


def test_dates_are_placed_by_time_and_not_by_their_order():
    picture = drawn("line", [1, 2, 3], labels=["2026-01-01", "2026-01-02", "2026-03-01"])
    assert picture == drawn("line", [3, 1, 2], labels=["2026-03-01", "2026-01-01", "2026-01-02"])
    assert picture != drawn("line", [1, 2, 3], labels=["2026-01-01", "2026-02-02", "2026-03-01"])


@pytest.mark.parametrize(
    "labels", [["2010-11", "2011-12"], ["2026-02-30", "2026-03-01"], ["2026-01-01", "Total"]]
)
def test_what_only_resembles_dates_stays_text(written, labels):
    drawn("line", [1, 2], labels=labels)
    assert set(labels) <= set(written)


def test_stacked_bars_stand_on_one_another_and_losses_hang_below():
    picture = drawn("bar", [2], [1], [-1], stacked=True)
    first, second, loss = (box(picture, number) for number in range(3))
    assert second[3] == pytest.approx(first[1], abs=3)
    assert loss[1] == pytest.approx(first[3], abs=3)
    assert first[3] - first[1] == pytest.approx(2 * (second[3] - second[1]), abs=5)


def test_a_stack_shows_its_parts_and_its_total(written):
    drawn("bar", [123], [456], stacked=True)
    assert written["123"][0].y0 < written["456"][0].y0 < written["579"][0].y0


def test_horizontal_bars_run_to_the_right_from_the_top_down(written):
    picture = drawn("bar", [4e11, None], [None, 1e11], horizontal=True)
    long, short = box(picture, 0), box(picture, 1)
    assert long[2] - long[0] == pytest.approx(4 * (short[2] - short[0]), rel=0.03)
    assert written["L0"][0].y0 > written["L1"][0].y0
    assert not overlap(written)


def test_a_scatter_chart_places_points_by_their_numbers():
    assert drawn("scatter", [1, 5], labels=["2", "9"]) == drawn(
        "scatter", [5, 1], labels=["9", "2.0"]
    )
    assert drawn("scatter", [1, 5], labels=["2", "9"]) != drawn(
        "scatter", [1, 5], labels=["9", "2"]
    )


def test_a_second_axis_has_its_own_scale_on_the_right(written):
    drawn("bar", [50_000, 90_000], [0.1, 0.4], named=True, second_axis="S1")
    assert (
        written["20,000"][0].x1 < written["L0"][0].x0 < written["L1"][0].x1 < written["0.4"][0].x0
    )


def test_axes_have_titles(written):
    drawn("line", [1, 2], label_axis_title="Month", value_axis_title="Sales")
    assert (written["Month"][1], written["Sales"][1]) == (0, 90)


async def test_the_tool_passes_every_choice_on(bot, member):
    options = {
        "stacked": True,
        "label_axis_title": "X",
        "value_axis_title": "Y",
        "second_axis": "c",
    }
    figures = [(name, [1.0, 2.0]) for name in "abc"]
    series = [{"name": name, "values": values} for name, values in figures]
    await member.gets(
        call("make_chart", kind="bar", title="T", labels=[2025, 2026], series=series, **options)
    )
    [sent] = (seen.file[1] for seen in member.sees if seen.method == "sendPhoto")
    assert sent == chart.draw("bar", "T", ["2025", "2026"], figures, options)


@pytest.mark.parametrize(
    ("choices", "error"),
    [
        ({"kind": "line", "stacked": True}, "Only a bar chart"),
        ({"kind": "bar", "second_axis": "c"}, "one of these series"),
        ({"kind": "bar", "second_axis": "b", "horizontal": True}, "an upright chart"),
        ({"kind": "pie"}, "one series"),
        ({"kind": "scatter"}, "'Tea' does not fit"),
    ],
)
async def test_figures_that_do_not_suit_the_design_are_refused(choices, error):
    with pytest.raises(ToolError, match=error):
        await chart.picture(design.Design(title="", **choices), ["Tea"], [("a", [1]), ("b", [2])])


@pytest.mark.parametrize(
    "text",
    ["Việt Ünï", "Ελλάδα", "Київ", "销售额 東京 서울", "مارس", "שָׁלוֹם", "Հայ ქარ", "€₽→✔️⭐😀"],
)
def test_scripts_are_drawn_with_no_system_font(system_fonts, text):
    assert drawn("bar", [1], title=text) != drawn("bar", [1], title="")


@pytest.mark.parametrize("kind", KINDS)
def test_no_label_is_drawn_as_boxes(system_fonts, kind):
    with pytest.raises(ToolError, match="No installed font has \U000f9999"):
        drawn(kind, [1], labels=["a\U000f9999"])


def test_a_system_font_draws_what_ours_lack(system_fonts, monkeypatch):
    expected = looks("東")
    alphabets, cjk, _symbols = fonts.bundled()
    shutil.copy(cjk, system_fonts / "Other.OTF")
    (system_fonts / "broken.ttf").write_text("Not a font")
    monkeypatch.setattr(fonts, "bundled", lambda: [alphabets])
    assert looks("東") == expected


def test_hebrew_runs_from_the_right_and_its_numbers_do_not():
    left_to_right_override = "\u202d"
    assert looks("אב (12)") == looks(f"{left_to_right_override}(12) בא")


def test_arabic_letters_join():
    initial_beh, medial_yeh, final_teh = "\ufe91", "\ufef4", "\ufe96"
    assert looks("بيت") == looks(initial_beh + medial_yeh + final_teh)


def test_markup_is_drawn_as_it_is_written(written):
    drawn("bar", [1], labels=[r"$\bad{$"], title="$x$", value_axis_title="x")
    assert r"$\bad{$" in written
    assert written["$x$"][0].width > 2.5 * written["x"][0].height


def test_a_name_that_begins_with_an_underscore_is_in_the_legend(written):
    chart.draw("line", "", ["a"], [("_cost", [1])])
    assert "_cost" in written


def test_a_matplotlibrc_changes_nothing(monkeypatch):
    expected = looks("Sales")
    monkeypatch.setitem(font_manager.mpl.rcParams, "axes.facecolor", "red")
    assert looks("Sales") == expected


def test_without_a_home_charts_are_drawn_and_no_folder_is_left(tmp_path):
    (home := tmp_path / "not a folder").touch()
    code = """if True:
        import os
        from tools.builtin import chart
        chart.warm_up()
        os.write(1, chart.draw("bar", "東京", ["a"], [("b", [1])]))
        os._exit(0)  # The warm process also ends without cleaning up.
    """
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert run.stdout.startswith(b"\x89PNG")
    assert list(tmp_path.iterdir()) == [home]
