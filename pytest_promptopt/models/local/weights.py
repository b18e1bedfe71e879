"""From a model's name to a GGUF file on disk."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import huggingface_hub
from filelock import FileLock
from platformdirs import user_cache_dir

from pytest_promptopt.errors import CallError
from pytest_promptopt.models.local.convert import convert

_PREFERRED = ("q4_k_m", "q4_0", "q8_0", "")  # The usual trades of size for quality, then any.
_NOT_A_WHOLE_MODEL = re.compile(r"mmproj|-\d+-of-\d+\.gguf$")


def find(name: str) -> Path:
    """`name` is a file or a repository. The latter is fetched once, into the user's cache."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix == ".gguf" or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise CallError(
            f"There is no file {path.absolute()}. After 'local/', give the path of a GGUF file, "
            "or a Hugging Face repository such as HuggingFaceTB/SmolLM2-1.7B-Instruct."
        )
    target = Path(user_cache_dir("pytest-promptopt"), "models", f"{name.replace('/', '--')}.gguf")
    if not target.exists():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{target}.lock"):
                if not target.exists():  # Another process may have just made it.
                    _fetch(name, target)
        except (CallError, ModuleNotFoundError):
            raise
        except Exception as error:  # The hub's client raises its own errors, and its transport's.
            raise CallError(
                f"Could not fetch {name} from Hugging Face: {str(error).partition(chr(10))[0]} "
                "Check the name and the network; a private or gated repository needs HF_TOKEN."
            ) from None
    return target


def _fetch(repository: str, target: Path) -> None:
    files = sorted(huggingface_hub.list_repo_files(repository))
    ready = [f for f in files if f.endswith(".gguf") and not _NOT_A_WHOLE_MODEL.search(f)]
    with TemporaryDirectory(dir=target.parent) as scratch:
        if ready:
            best = next(f for wanted in _PREFERRED for f in ready if wanted in f.lower())
            made = Path(huggingface_hub.hf_hub_download(repository, best, local_dir=scratch))
        else:
            made = convert(repository, files, Path(scratch))
        made.replace(target)
