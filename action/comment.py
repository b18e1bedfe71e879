"""The Action's second step: keep one comment on the pull request. It never fails the job."""

import itertools
import json
import os
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

PAGE = 100


def main() -> None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if "pull_request" not in event:
        return
    try:
        _keep_comment(event["pull_request"]["number"])
    except OSError as error:
        if isinstance(error, HTTPError) and error.code in (403, 404):
            print(
                "::notice::No comment was posted, and the review is in the job summary. The token "
                "needs `pull-requests: write`, which a pull request from a fork never has."
            )
        else:
            print(f"::warning::No comment was posted ({error}). The review is in the job summary.")


def _keep_comment(number: int) -> None:
    issues = f"/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    marker = f"<!-- pytest-promptopt {quote(os.environ['PROMPTOPT_PROJECT'])} -->"
    review = Path(os.environ["PROMPTOPT_REPORTS"], "comment.md").read_text("utf-8")
    body = f"{marker}\n\n{review}"
    ours = _find(f"{issues}/{number}/comments", marker)
    if ours and ours["body"].strip() != body.strip():
        _api("PATCH", f"{issues}/comments/{ours['id']}", body)
    elif not ours and os.environ["PROMPTOPT_NEWS"] == "true":
        _api("POST", f"{issues}/{number}/comments", body)


def _find(path: str, marker: str) -> Any:
    for page in itertools.count(1):
        comments = _api("GET", f"{path}?per_page={PAGE}&page={page}")
        for comment in comments:
            if comment.get("body", "").startswith(marker) and _is_us(comment["user"] or {}):
                return comment
        if len(comments) < PAGE:
            return None


def _is_us(author: dict[str, Any]) -> bool:
    """Someone who pastes the review into a comment of their own must not have it overwritten."""
    if author.get("type") == "Bot":
        return True
    try:
        return bool(author.get("login") == _api("GET", "/user")["login"])
    except HTTPError as error:  # A workflow's own token belongs to no user.
        error.close()
        return False


def _api(method: str, path: str, body: str | None = None) -> Any:
    request = Request(
        os.environ["GITHUB_API_URL"] + path,
        None if body is None else json.dumps({"body": body}).encode(),
        {"Accept": "application/vnd.github+json", "Content-Type": "application/json"},
        method=method,
    )
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['PROMPTOPT_TOKEN']}")
    with urlopen(request, timeout=30) as response:
        return json.load(response)


if __name__ == "__main__":
    main()
