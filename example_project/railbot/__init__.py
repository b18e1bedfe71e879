"""The chat box on a train ticket site: it turns a customer's message into a timetable search."""

from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Template

PROMPT = Path(__file__).with_name("destination.j2").read_text(encoding="utf-8")


def find_destination(message, ask, prompt=PROMPT):
    """`ask(text, **params)` is any function that returns a model's reply."""
    reply = ask(Template(prompt).render(message=message), max_tokens=8, temperature=0)
    return reply.strip().removesuffix(".").title()


def search_link(message, ask, prompt=PROMPT):
    return "/timetable?" + urlencode({"to": find_destination(message, ask, prompt)})
