"""A page that uses every shared part, so that their tests depend on no real page."""

import jinja2
from aiohttp import web

from bot.console import rendering, site
from bot.console.page import Page
from bot.console.visit import FieldRefusal
from bot.services.errors import Refusal
from storage import flags
from tools.i18n import _

NOTES = "sample notes"
TEMPLATE = """
{% extends "layout.html" %}
{% import "components.html" as ui with context %}
{% block content %}
  {% call ui.header("Notes", "What the household should not forget.") %}{{ ui.button("Export", picture="download", type="button") }}{% endcall %}
  {{ ui.tabs("Views", [("/notes", "Open"), ("/notes?all", "All")], "/notes") }}
  <div id="notes" class="stack" data-live>
    {% for note in notes %}
      <article id="note-{{ note }}" class="card">
        {% call ui.form("/notes/remove", "remove-" ~ note, live=true, note=note) %}
          <div class="row"><h2 class="grow">{{ note }}</h2>{{ ui.badge("Open", "good") }}</div>
          {{ ui.field("remove-" ~ note, "why", "Reason") }}
          <div class="row">{{ ui.button("Finish", "primary", "check") }}{{ ui.confirm("remove-" ~ note, "Remove", "Remove this note for good?") }}</div>
        {% endcall %}
      </article>
    {% else %}
      {{ ui.empty("list", "No notes yet", "The first one that you add appears here.", id="none") }}
    {% endfor %}
  </div>
  {% call ui.card("new", "New note", "Everybody sees it.") %}
    {% call ui.form("/notes/add", "add", live=true, files=true) %}
      {{ ui.field("add", "text", "Text", hint="One line is enough.") }}
      <div class="row fields">
        {{ ui.field("add", "kind", "Kind", "b", type="select", options=[("a", "Errand"), ("b", "Idea")]) }}
        {{ ui.field("add", "secret", "Password", type="password") }}
      </div>
      {{ ui.field("add", "more", "Details", type="textarea") }}
      {{ ui.field("add", "file", "File", type="file") }}
      {{ ui.checkbox("add", "urgent", "Urgent") }}
      {{ ui.button("Add", "primary", "plus") }}
    {% endcall %}
  {% endcall %}
  {% call ui.card("history", "History") %}
    {% for tone in ("info", "warning") %}{{ ui.notice("Old notes are kept for a month.", tone) }}{% endfor %}
    <table class="table">
      <thead><tr><th>Who</th><th>When</th><th>State</th><th class="number">Words</th></tr></thead>
      <tbody>{% for tone in ("good", "warning", "danger") %}
        <tr><th scope="row">Mia</th><td data-label="When">{{ ui.time(1800000000) }}</td><td data-label="State">{{ ui.badge(tone, tone) }}</td><td class="number" data-label="Words">{{ 12345 | number }}</td></tr>
      {% endfor %}</tbody>
    </table>
  {% endcall %}
{% endblock %}
"""


def notes(db):
    return flags.get(db, NOTES) or []


def put(db, *texts):
    flags.put(db, NOTES, list(texts))


page = Page("/notes", "Notes", "list", count=lambda db, person: len(notes(db)))


@page.view(version=lambda db, visit: notes(db))
async def show(visit):
    return visit.render("notes.html", notes=await visit.read(notes))


@page.view("/secret", for_admins=True)
async def secret(visit):
    return visit.render("notes.html", notes=["Secret"])


@page.view("/broken/{number}")
async def broken(visit):
    return web.Response(text=str(1 / visit.number("number")))


@page.action("/add", largest_body=3 << 20)
async def add(visit):
    def adding(db, text):
        if text in notes(db):
            raise Refusal(_("An admin must decide."))
        put(db, *notes(db), text)

    if (text := visit.require("text")) == "wrong":
        raise FieldRefusal("text", "That is wrong.")
    await visit.write(adding, text)
    sizes = [len(upload.content) for upload in await visit.uploads("file")]
    return visit.redirect(notice=f"Added {text}. {sizes or ''}")


@page.action("/remove")
async def remove(visit):
    def removing(db):
        if visit.text("note") not in notes(db):
            raise Refusal("That note is gone.")
        put(db, *(note for note in notes(db) if note != visit.text("note")))

    await visit.write(removing)
    return visit.redirect()


def install(monkeypatch):
    """Call it before the console's first request."""
    monkeypatch.setattr(site, "PAGES", [*site.PAGES, page])
    environment = rendering._environment()
    loaders = [environment.loader, jinja2.DictLoader({"notes.html": TEMPLATE})]
    monkeypatch.setattr(environment, "loader", jinja2.ChoiceLoader(loaders))
