import importlib
import pkgutil

import pytest
from toy import Toy

import pytest_promptopt

# pytester unloads what an inner run imports. That is slow to repeat, and numpy forbids it.
for module in pkgutil.walk_packages(pytest_promptopt.__path__, "pytest_promptopt."):
    if ".local." not in module.name and not module.name.endswith("__main__"):
        importlib.import_module(module.name)
importlib.import_module("numpy")

# Plugins that this environment happens to hold. Each inner run would pay for importing them.
UNWANTED = ("hypothesispytest", "langsmith_plugin", "randomly", "huggingface_hub", "platformdirs")


@pytest.fixture(autouse=True)
def _ordinary_environment(monkeypatch):
    """Inner pytest runs must not see CI, a real key or a real endpoint."""
    monkeypatch.delenv("CI", raising=False)
    for provider in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "BASE_URL", "API_BASE"):
            monkeypatch.delenv(f"{provider}_{name}", raising=False)


@pytest.fixture
def pytester(pytester, monkeypatch):
    options = [f"-p no:{name}" for name in UNWANTED]
    options.append("-o asyncio_default_fixture_loop_scope=function")
    monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(options))
    return pytester


@pytest.fixture
def toy(pytester):
    return Toy(pytester)
