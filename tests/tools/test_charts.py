"""Charts, judged by their pixels and by what is written where."""

import decimal
import io
import itertools
import math
import shutil
from importlib import metadata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageChops, ImageColor

from tests.doubles.model import call, mail
from tools import ToolError
from tools.builtin import chart
from tools.builtin.chart import canvas, lettering, plot

KINDS = ["bar", "line", "pie"]
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@pytest.fixture(autouse=True)
def own_decimals():
    """A chart is drawn in a worker, so its rounding leaves no flag for other code to find."""
    with decimal.localcontext():
        yield


@pytest.fixture
def system_fonts(monkeypatch, tmp_path):
    """The machine's only folder of fonts, empty at first."""
    monkeypatch.setattr(lettering, "SYSTEM_FONT_FOLDERS", [tmp_path])
    caches = [lettering.line, lettering._font_for, lettering._our_fonts, lettering._system_fonts]
    for cache in caches:
        cache.cache_clear()
    yield tmp_path
    for cache in caches:
        cache.cache_clear()


@pytest.fixture
def written(monkeypatch):
    """Each text that is written, with its x, y and turn."""
    texts, write = {}, canvas.Canvas.write

    def record(self, text, x, y, size=canvas.TEXT_SIZE, at=0, turn=0):
        texts[text] = x, y, turn
        write(self, text, x, y, size, at, turn)

    monkeypatch.setattr(canvas.Canvas, "write", record)
    return texts


def drawn(kind, *rows, labels=None, title="T"):
    labels = labels or [f"L{n}" for n in range(len(rows[0]))]
    png = chart.draw(kind, title, labels, [(f"S{n}", row) for n, row in enumerate(rows)])
    return Image.open(io.BytesIO(png)).convert("RGB")


def area(picture, number):
    """How many pixels have a series' colour, leaving out its patch in the legend."""
    counts = {colour: count for count, colour in picture.getcolors(1 << 16)}
    return counts[ImageColor.getrgb(canvas.COLOURS[number])] - 36 * 18


def outlines(text):
    return [path.split(' d="')[1] for path in lettering.line(text).svg.split("/>")[:-1]]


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
    drawn("bar", [1234.5, -20, None, 0.01234])
    assert written["1,234.50"][1] < written["0.01234"][1] < written["0"][1] < written["-20"][1]


@pytest.mark.parametrize(("count", "turn"), [(3, 0), (60, 90), (61, None)])
def test_crowded_values_stand_upright_or_are_left_out(written, count, turn):
    drawn("bar", [1234] * count)
    assert written.get("1,234", [None])[-1] == turn


def test_one_spike_among_the_most_bars_shows():
    flat = [0] * chart.MOST_POINTS
    assert drawn("bar", [9, *flat[1:]], flat) != drawn("bar", [9, *flat[1:-2], 5, 0], flat)


def test_a_line_breaks_at_a_missing_value():
    assert area(drawn("line", [1, None, 3]), 0) < 400 < area(drawn("line", [1, 2, 3]), 0)


def test_a_lone_point_among_many_shows():
    assert area(drawn("line", [None] * 50 + [1] + [None] * 50), 0) > 30


def test_many_labels_are_thinned_and_slanted(written):
    drawn("line", list(range(90)), labels=[f"Day {n}" for n in range(90)])
    days = {text: turn for text, (_x, _y, turn) in written.items() if text.startswith("Day")}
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
    rows = [written[f"L{n}: 1 (0.1%)"][1] for n in range(1, 15)]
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


@settings(derandomize=True, deadline=None)
@given(st.lists(NUMBERS, max_size=4))
def test_an_axis_spans_any_values_in_a_few_distinct_steps(values):
    scale = plot.Scale(values)
    assert all(0 <= scale.y(value) <= plot.HEIGHT for value in values)
    assert 2 <= len(set(map(plot._tick_text, scale.ticks))) == len(scale.ticks) <= 10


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
    expected, (package, file) = outlines("東"), lettering.OUR_FONTS[1]
    shutil.copy(metadata.distribution(package).locate_file(file), system_fonts / "Other.OTF")
    (system_fonts / "broken.ttf").write_text("Not a font")
    monkeypatch.setattr(lettering, "OUR_FONTS", lettering.OUR_FONTS[:1])
    lettering._our_fonts.cache_clear()
    lettering._font_for.cache_clear()
    lettering.line.cache_clear()
    assert outlines("東") == expected


def test_each_script_in_a_line_keeps_its_font():
    assert outlines("office東京لا") == outlines("office") + outlines("東京") + outlines("لا")


def test_hebrew_runs_from_the_right_and_its_numbers_do_not():
    assert outlines("אב (12)") == [outlines(letter)[0] for letter in "(12) בא"]


def test_arabic_letters_join():
    final_teh, medial_yeh, initial_beh = "\ufe96", "\ufef4", "\ufe91"
    assert outlines("بيت") == outlines(final_teh) + outlines(medial_yeh) + outlines(initial_beh)


def test_markup_is_drawn_as_it_is_written():
    text = '"/><g>&lt;$x$'
    assert outlines(text) == [outlines(letter)[0] for letter in text]
    assert drawn("bar", [1], title=text).size == drawn("bar", [1]).size
