"""A process's part in a run: the leader owns the client and the files, and followers run tests."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pytest

from pytest_promptopt.errors import PromptoptError
from pytest_promptopt.models.capture.keys import PLACEHOLDER
from pytest_promptopt.rollouts import nodes
from pytest_promptopt.rollouts.link import Link
from pytest_promptopt.suite.role import Role


@contextmanager
def take(session: pytest.Session) -> Iterator[Role]:
    """Surround pytest's loop over the tests."""
    config = session.config
    link = config.pluginmanager.get_plugin("promptopt-link")
    if channel := nodes.channel_to_controller(config):
        link = Link(channel.send, channel.receive)
    role: Role
    try:
        with ExitStack() as cleanup:
            if isinstance(link, Link):
                from pytest_promptopt.suite.follower import Follower

                role = Follower(session, cleanup, link)
            else:
                from pytest_promptopt.suite.leader import Leader

                role = Leader(session, cleanup)
            if PLACEHOLDER in os.environ.values():
                _skip_what_needs_a_key(role)
            role.begin()
            try:
                yield role
            except (session.Failed, session.Interrupted):
                role.end(complete=False)
                raise
            role.end(complete=True)
    except PromptoptError as error:
        from pytest_promptopt.reports.text import plain

        raise pytest.UsageError(plain(str(error))) from None


def _skip_what_needs_a_key(role: Role) -> None:
    """Our stand-in key must not wake a test that needs a real one, and that we do not replay."""
    for item in role.session.items:
        for marker in () if item in role.inventory.by_item else list(item.iter_markers("skipif")):
            if "key" in (reason := str(marker.kwargs.get("reason", ""))).lower():
                item.add_marker(pytest.mark.skip(reason=reason))
