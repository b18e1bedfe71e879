"""pytest-xdist as launcher and transport: a channel of our own to each of its nodes."""

from collections.abc import Callable
from typing import Any

import pytest

_CHANNEL = "promptopt_channel"


class _Nodes:
    def __init__(self) -> None:
        self.channels: list[Any] = []
        self.on_channel: Callable[[Any], None] = self.channels.append


_NODES = pytest.StashKey[_Nodes]()


def connect(node: Any) -> None:
    channel = node.workerinput[_CHANNEL] = node.gateway.newchannel()
    node.config.stash.setdefault(_NODES, _Nodes()).on_channel(channel)


def is_controller(config: pytest.Config) -> bool:
    return _NODES in config.stash


def channel_to_controller(config: pytest.Config) -> Any:
    return getattr(config, "workerinput", {}).get(_CHANNEL)


def agree(config: pytest.Config, used: bool) -> bool:
    """Whether the suite uses us. A controller collects nothing, so it takes its nodes' word."""
    if is_controller(config):
        return _any_node_is_used(config)
    if channel := channel_to_controller(config):
        channel.send(used)
    return used


def _any_node_is_used(config: pytest.Config) -> bool:
    events = config.pluginmanager.getplugin("dsession").queue
    channel = config.stash[_NODES].channels[0]
    # A node that stops before it has collected says so only to xdist.
    while True:
        ended = any(name in ("workerfinished", "errordown") for name, _ in list(events.queue))
        try:
            return bool(channel.receive(timeout=0.1))
        except EOFError:
            return False
        except channel.TimeoutError:
            if ended:
                return False


def each_channel(config: pytest.Config, attach: Callable[[Any], None]) -> None:
    """Call `attach` for each node, and for any that xdist starts later in place of a dead one."""
    nodes = config.stash[_NODES]
    nodes.on_channel = attach
    for channel in nodes.channels:
        attach(channel)


def receiver(channel: Any) -> Callable[[], bytes]:
    def receive() -> bytes:
        while isinstance(data := channel.receive(), bool):  # What `agree` sent.
            pass
        return bytes(data)

    return receive
