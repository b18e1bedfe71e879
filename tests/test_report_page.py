"""The HTML report, in a real Chromium."""

import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright
from review_samples import OLD, awkward, many, node, searched

from pytest_promptopt.reports import write
from pytest_promptopt.reports.page import words
from pytest_promptopt.reports.summary import Summary


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a summary's report. Any console message, error or other request fails the test."""
    path, page, events = tmp_path / "report.html", browser.new_page(), []
    for event in ("console", "pageerror", "dialog", "request"):
        page.on(event, lambda happened: events.append(getattr(happened, "url", happened)))

    def visit(summary):
        write.write(summary, path)
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert set(events) == {path.as_uri()}


def test_filters_search_and_paging_by_keyboard(visit):
    page = visit(many(fixed=120, broken=3, same=2))
    tests = page.locator(".test")
    assert tests.count() == 50
    assert "test_broken[0]" in tests.first.inner_text()

    page.get_by_role("button", name="Broken").press("Enter")
    assert tests.locator(".badge").all_inner_texts() == ["broken"] * 3
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    page.get_by_role("button", name="Show more").press("Enter")
    assert page.get_by_role("status").inner_text() == "Showing 100 of 120"
    assert "test_fixed[50]" in page.locator(":focus").inner_text()

    page.keyboard.type("/FIXED[119]")
    assert tests.count() == 1
    page.get_by_role("searchbox").fill("reply!")
    page.get_by_role("button", name="Still passing").click()
    assert page.get_by_role("status").inner_text() == "No test matches."


def test_a_search_shows_its_words_its_plot_and_each_candidate(visit):
    page = visit(searched())
    assert page.locator("#prompts del").all_inner_texts() == ["a queue"]
    assert page.locator("#prompts ins").all_inner_texts() == ["billing or support"]
    assert page.locator("circle").count() == 3

    page.get_by_label("Show all").uncheck()
    dropped = page.locator("#candidate-1-1")
    assert not dropped.is_visible()
    page.locator("circle.dropped").click()
    for text in ("lost its race", "Made from #0", "t[crash]", "expected support"):
        assert text in dropped.inner_text()
    assert dropped.locator("ins").all_inner_texts() == ["it"]


def test_awkward_text_stays_text(visit):
    page = visit(awkward())
    assert page.title() != "ran"
    assert page.locator("img").count() == 0
    for place in (".test pre", "#prompts .diff", ".note", "tbody th"):
        text = page.locator(place).first.inner_text()
        assert "<script>document.title = 'ran'</script>" in text
        assert "\\x1b[31mred" in text


def test_replies_are_side_by_side_and_fit_a_phone_in_light_and_dark(visit):
    line = [node(n, (n - 1 - n % 2,) if n > 1 else (0,), f"Text {n}") for n in range(1, 200)]
    long = {"conftest.py::triage": "unbroken" * 50}
    page = visit(searched(tree=(node(0, (), OLD), *line), winner=199, proposed=long))
    sides = page.locator(".test").first.locator(".sides > div").all()
    assert len({side.bounding_box()["y"] for side in sides}) == 1

    page.set_viewport_size({"width": 340, "height": 700})
    page.get_by_label("Show all 200").check()
    assert page.locator(".tree summary:visible").count() == 200
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_a_run_with_no_tests_has_a_page(visit):
    assert visit(Summary(kind="gate", ok=True)).inner_text("h1") == "The gate ran no test"


@settings(derandomize=True, deadline=None)
@given(*[st.lists(st.sampled_from(["a", "bc", " ", "\n", ".", "日本", "\t"])).map("".join)] * 2)
def test_a_word_diff_holds_both_texts(old, new):
    pieces = list(words.diff(old, new, context=1000))
    assert "".join(text for kind, text in pieces if kind != "ins") == old
    assert "".join(text for kind, text in pieces if kind != "del") == new


@pytest.mark.parametrize(
    ("old", "new", "added"),
    [
        ("丁寧に答えてください。", "簡潔に答えてください。", "簡潔"),
        ("Mind 1.\nMind 3.\n", "Mind 1.\nMind 2.\nMind 3.\n", "Mind 2.\n"),
    ],
)
def test_a_word_diff_marks_what_a_reader_would(old, new, added):
    assert [text for kind, text in words.diff(old, new, 100) if kind == "ins"] == [added]
