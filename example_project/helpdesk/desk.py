"""A library's help desk. It knows nothing of pytest-promptopt.

A visitor's message becomes a search query, the query finds a rule by embeddings, and the model
answers from that rule.
"""

from datetime import date
from operator import mul
from pathlib import Path

from openai import OpenAI

QUERY = "Rewrite the library visitor's message as a short search query."
ANSWER = "Answer the question in one short sentence, using only the library's rule."

RULES = Path(__file__).with_name("rules.txt").read_text(encoding="utf-8").splitlines()
client = OpenAI(base_url="http://127.0.0.1:8077/v1")


def chat(system: str, user: str) -> str:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    response = client.chat.completions.create(
        model="SmolLM2-1.7B-Instruct", messages=messages, temperature=0, max_tokens=40
    )
    return response.choices[0].message.content.strip()


def embed(texts: list[str]) -> list[list[float]]:
    response = client.embeddings.create(model="all-MiniLM-L6-v2", input=texts)
    return [item.embedding for item in response.data]


class Desk:
    def __init__(self) -> None:
        self.vectors = dict(zip(RULES, embed(RULES), strict=True))

    def find_rule(self, query: str) -> str:
        (wanted,) = embed([query])
        return max(RULES, key=lambda rule: sum(map(mul, wanted, self.vectors[rule])))

    def answer(self, message: str) -> str:
        rule = self.find_rule(chat(QUERY, f"Message: {message}\nSearch query:"))
        return chat(ANSWER, f"Today is {date.today()}.\nRule: {rule}\nQuestion: {message}")
