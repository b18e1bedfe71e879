"""Markdown is checked as GitHub's own renderer, cmark-gfm, reads it."""

from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from msgspec.structs import replace
from review_samples import awkward, many, searched

from pytest_promptopt.reports import write
from pytest_promptopt.reports.summary import PromptChange


class Rendered(HTMLParser):
    def __init__(self, summary):
        super().__init__()
        self.source = write.render(summary, ".md")
        self.open, self.tags, self.prose, self.code = [], [], "", ""
        html = cmarkgfm.markdown_to_html_with_extensions(
            self.source, Options.CMARK_OPT_UNSAFE, ["table", "autolink", "strikethrough"]
        )
        self.feed(html)
        assert not self.open

    def handle_starttag(self, tag, attributes):
        self.open.append(tag)
        self.tags.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, text):
        if "code" in self.open:
            self.code += text
        else:
            self.prose += text


def test_the_verdict_comes_first_then_the_diff_the_replies_and_the_cost():
    pytest.LineMatcher(Rendered(searched()).source.splitlines()).fnmatch_lines(
        [
            "## ✅ triage: better",
            "*+50 points (95% interval +29 to +66*",
            "+Route this ticket to billing or support.",
            "### Broken (1)",
            "<details><summary><code>t?login?</code></summary>",
            "support",
            "sales",
            "wrong queue",
            "*Fixed (1)*",
            "- Tokens a call went from 100 to 150 (+50%).",
            "- Cost a call went from $0.001 to $0.002 (+100%).",
        ]
    )


def test_removed_tests_are_named():
    assert "### Removed (1)\n\n- `tests/test_triage.py::test_removed[0]`: passed" in (
        Rendered(many(removed=1)).source
    )


def test_awkward_text_is_only_ever_code():
    page = Rendered(awkward())
    assert not {"script", "img", "a", "em", "del"} & set(page.tags)
    assert (page.tags.count("details"), page.tags.count("td")) == (1, 5)
    for text in ("<script>", "@octocat", "#12", "</details>", "````", "**bold**"):
        assert text in page.code
        assert text not in page.prose


@pytest.mark.parametrize("reply", ["short", "長い返事😀" * 500, "`" * 5000], ids=len)
@pytest.mark.parametrize("broken", [0, 30, 5000])
def test_it_fits_a_comment_and_drops_fixed_tests_first(reply, broken):
    page = Rendered(many(reply, fixed=5000, broken=broken, removed=3))
    assert len(page.source.encode()) < 65_536
    assert "left out for size" in page.prose
    assert f"test_{'broken' if broken else 'fixed'}[0]" in page.code
    if "test_fixed" in page.code:
        assert page.source.count("<code>tests/test_triage.py::test_broken") == broken
    if broken == 30:
        assert page.code.count("test_broken") == 30


def test_huge_prompts_and_notes_leave_room_for_broken_tests():
    prompts = tuple(PromptChange(f"p{n}", f"p{n}", "旧" * 90_000, "new") for n in range(40))
    page = Rendered(replace(many(broken=20), prompts=prompts, notes=("A note. " * 500,) * 50))
    assert len(page.source.encode()) < 65_536
    assert page.code.count("test_broken") == 20
