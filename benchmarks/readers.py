"""What Sayso's readers cost beside the plain script that one would write: the least CPU of a few runs.

Both run in this process, with their libraries loaded. With --profile, Sayso's reader is profiled.
"""

import argparse
import cProfile
import csv
import functools
import io
import random
import sqlite3
import time

import lxml.html
import openpyxl
import pypdfium2
import python_calamine

from benchmarks import common, data
from tools.documents import html_text, reader

RUNS, COLUMNS = 3, 200
SHEET = """
body { margin: 0; background: #f4f4f4 } table { border-collapse: collapse }
a { color: #0a66c2 } .preheader { display: none } .story h2 { font: bold 20px/26px Georgia, serif }
td.button a { color: #fff !important } .footer p { font-size: 11px }
@media only screen and (max-width: 600px) { .wide { display: none } .column { width: 100% !important } }
"""
STORY = """
<tr><td class="story" align="center" bgcolor="#ffffff" style="padding: 20px 30px; border-bottom: 1px solid #ddd">
<table role="presentation" width="100%" cellpadding="0" cellspacing="0" style="max-width: 600px"><tr>
<td class="column wide" width="180" valign="top" style="padding-right: 20px">
<img src="https://example.org/{n}.jpg" alt="Ferry {n}" width="180" style="display: block; height: {height}px"></td>
<td class="column" style="font-family: Helvetica, Arial, sans-serif; font-size: 15px; color: #333333">
<h2 style="margin: 0 0 8px; color: #111">Ferry {n}</h2>
<p style="margin: 0 0 12px; line-height: 22px">{words} <b>{words}</b> <span style="color: #c00">{words}</span></p>
<table role="presentation"><tr><td class="button" style="background: #0a66c2; border-radius: 4px; padding: 10px">
<a href="https://example.org/{n}" style="text-decoration: none; font-weight: bold">Read on</a>
</td></tr></table></td></tr></table></td></tr>
"""


def newsletter(count):
    stories = (STORY.format(n=n, height=100 + n, words=data.SENTENCES[n]) for n in range(count))
    return (
        f"<html><head><style>{SHEET}</style></head><body><table>{''.join(stories)}</table></body>"
    )


def wide_rows(count):
    """The columns hold, in turn, names, counts, amounts, measurements and dates."""
    chance = random.Random(1)
    kinds = [
        lambda: f"Firm {chance.choice('ABCDEFGH')}{chance.choice('aeiou')}",
        lambda: chance.randrange(1000),
        lambda: chance.randrange(100_000) / 100,
        lambda: round(chance.random(), 6),
        lambda: f"2026-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
    ] * (COLUMNS // 5)
    yield [f"Answer {number}" for number in range(COLUMNS)]
    for _ in range(count):
        yield [kind() for kind in kinds]


def wide_csv(count):
    csv.writer(text := io.StringIO()).writerows(wide_rows(count))
    return text.getvalue().encode()


def wide_xlsx(count):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in wide_rows(count):
        sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def plain_pdf(content):
    return [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(content)]


def plain_html(html):
    return lxml.html.fromstring(html).text_content()


def plain_csv(content):
    return into_sqlite(*csv.reader(io.StringIO(content.decode())))


def plain_xlsx(content):
    book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
    return into_sqlite(*book.get_sheet_by_index(0, load_merged_cells=False).to_python())


def into_sqlite(headings, *rows):
    db = sqlite3.connect(":memory:")
    db.execute(f"create table sheet ({', '.join(f'[{name}] numeric' for name in headings)})")
    db.executemany(f"insert into sheet values ({', '.join('?' * len(headings))})", rows)
    db.commit()
    return db.serialize()


def as_file(name):
    return lambda content: reader.read(name, "", content, []).text


# Each has its sizes, what makes it, the plain script, Sayso's reader, and what that must find.
INPUTS = {
    "pdf": ((2, 20, 200), data.pdf, plain_pdf, as_file("a.pdf"), "[Page {}]\nFerry 0 leaves"),
    "html": ((20, 200), newsletter, plain_html, html_text.visible_text, "[Picture: Ferry 19]"),
    "csv": ((200, 2000), wide_csv, plain_csv, as_file("a.csv"), '"answer_199" DATE), {} rows'),
    "xlsx": ((200, 2000), wide_xlsx, plain_xlsx, as_file("a.xlsx"), '"answer_199" DATE), {} rows'),
}


def milliseconds(work):
    began = time.process_time()
    work()
    return 1000 * (time.process_time() - began)


def main(names, profile):
    common.print_head("Input", "Size", "Sayso, ms", "A plain script, ms", "Times more")
    for name in names or INPUTS:
        sizes, make, plain, read, expected = INPUTS[name]
        for size in sizes:
            content = make(size)
            assert expected.format(size) in read(content)
            works = [functools.partial(way, content) for way in (read, plain)]
            runs = [[milliseconds(work) for work in works] for _ in range(RUNS)]
            ours, theirs = map(min, zip(*runs, strict=True))
            common.print_row(name, str(size), *(f"{n:.1f}" for n in (ours, theirs, ours / theirs)))
        if profile:
            with cProfile.Profile(time.process_time) as profiler:
                read(content)
            profiler.print_stats("cumulative")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=INPUTS, default=[])
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    main(options.only, options.profile)
