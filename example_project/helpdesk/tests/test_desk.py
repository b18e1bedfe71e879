import pytest
from desk import Desk

QUESTIONS = {
    "loan": ("How long can I keep a novel at home?", "21"),
    "fine": ("I brought my books back late. What do I owe per day?", "35"),
    "card": ("My wallet was stolen with my card in it. How much is a new one?", "4"),
    "printing": ("I need my CV on paper. What will it cost?", "15"),
    "room": ("How long can my group have a room to revise in?", "3"),
    "wifi": ("How do I get my laptop online here?", "OwlNet"),
    "stories": ("When do you read to toddlers?", "Thursday"),
    "donation": ("I am clearing my shelves. Where do I leave books I want to give you?", "green"),
}


@pytest.fixture(scope="module")
def desk():
    return Desk()


@pytest.mark.parametrize(("message", "fact"), QUESTIONS.values(), ids=QUESTIONS)
def test_answer(desk, message, fact):
    reply = desk.answer(message)
    assert fact in reply, f"the reply should give the fact in the rule: {fact}"
    assert len(reply.split()) <= 25, "the desk's screen fits 25 words"
