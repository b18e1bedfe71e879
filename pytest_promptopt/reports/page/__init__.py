"""A summary as one HTML file that needs no network."""

import base64
import hashlib

import jinja2
from markupsafe import Markup

from pytest_promptopt.reports import wording
from pytest_promptopt.reports.page import cards, family, plot, words
from pytest_promptopt.reports.summary import Summary
from pytest_promptopt.reports.tables import tables
from pytest_promptopt.reports.text import clip, printable
from pytest_promptopt.reports.verdicts import verdicts


def render(summary: Summary) -> str:
    loader = jinja2.PackageLoader(__name__, ".")
    templates = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["clip"] = clip
    templates.globals.update(wording=wording, cards=cards, words=words, family=family, plot=plot)
    style, script = (loader.get_source(templates, name)[0] for name in ("page.css", "page.js"))
    page = templates.get_template("page.html").render(
        summary=summary,
        tables=list(tables(summary)),
        verdicts=verdicts(summary),
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(page) + "\n"
