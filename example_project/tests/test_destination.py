import railbot

import pytest_promptopt as promptopt

destination = promptopt.prompt(file="../railbot/destination.j2")


@promptopt.cases("messages.csv")
def test_destination(destination, llm, case):
    found = railbot.find_destination(case["message"], llm, destination)
    expected = case["destination"]
    assert found == expected, f"The timetable needs only the city name, {expected!r}, not {found!r}"


def test_link_is_escaped():
    """An ordinary test: it uses no prompt, so the search and the gate leave it alone."""
    link = railbot.search_link("To New Ross", lambda text, **params: "New Ross.")
    assert link == "/timetable?to=New+Ross"
