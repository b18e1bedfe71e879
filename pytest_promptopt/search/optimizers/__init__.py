"""The built-in optimizers, and the names needed to write another."""

from pytest_promptopt.search.candidates import Candidate
from pytest_promptopt.search.core import Optimizer, Search
from pytest_promptopt.search.optimizers.bootstrap import Bootstrap
from pytest_promptopt.search.optimizers.choose import Choose
from pytest_promptopt.search.optimizers.gepa import Gepa
from pytest_promptopt.search.optimizers.mipro import Mipro
from pytest_promptopt.search.optimizers.opro import Opro
from pytest_promptopt.search.optimizers.protegi import Protegi
from pytest_promptopt.search.optimizers.simba import Simba
from pytest_promptopt.search.optimizers.toolformer import Toolformer

__all__ = ["BUILT_IN", "Candidate", "Optimizer", "Search"]

BUILT_IN: dict[str, Optimizer] = {
    "gepa": Gepa(),
    "protegi": Protegi(),
    "mipro": Mipro(),
    "bootstrap": Bootstrap(),
    "opro": Opro(),
    "simba": Simba(),
    "toolformer": Toolformer(),
    "choose": Choose(),
}
