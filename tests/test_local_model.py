"""`local/...` models. Most of these need the `local` extra, and download SmolLM2-135M."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pydantic
import pytest

from pytest_promptopt import LLM
from pytest_promptopt.errors import BadReply, CallError
from pytest_promptopt.models import local

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
llm = LLM(f"local/{REPOSITORY}")
needs_extra = pytest.mark.skipif(not find_spec("llama_cpp"), reason="needs the local extra")
BEGUN = [
    {"role": "user", "content": "Name a landmark of Paris."},
    {"role": "assistant", "content": "The"},
]


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    monkeypatch.delitem(sys.modules, "pytest_promptopt.models.local.engine", raising=False)
    with pytest.raises(CallError, match=r"needs the 'local' extra.*pip install '\.\[local\]'"):
        LLM("local/some/model")("hi")


@needs_extra
def test_it_answers_from_several_threads_for_free():
    def capital(country):
        return llm(f"What is the capital of {country}?", max_tokens=12)

    with ThreadPoolExecutor() as pool:
        france, italy = pool.map(capital, ["France", "Italy"])
    assert ("Paris" in france, "Rome" in italy, france.cost) == (True, True, 0)


@needs_extra
def test_limits_stops_seeds_and_schemas():
    class City(pydantic.BaseModel):
        name: str

    assert llm("Write a story.", max_tokens=3).finish_reason == "length"
    assert llm("What is the capital of France?", stop=" is") == "The capital of France"
    a, b, again = (llm("A poem", temperature=1, seed=n, max_tokens=8) for n in (1, 2, 1))
    assert a == again != b
    assert "Paris" in llm("What is the capital of France?", schema=City).parsed.name
    with pytest.raises(BadReply, match="too long"):
        llm("word " * 9000)


@needs_extra
def test_prompts_that_alternate_are_read_once(monkeypatch):
    prompts = [f"{word} " * 60 + "What is the capital of France?" for word in ("red", "blue")]
    first = [llm(prompt, max_tokens=6) for prompt in prompts]
    llama, read = local._load(REPOSITORY)._llama, []
    evaluate = llama.eval
    monkeypatch.setattr(llama, "eval", lambda tokens: (read.extend(tokens), evaluate(tokens)))
    assert [llm(prompt, max_tokens=6) for prompt in prompts] == first
    assert len(read) <= 12


@needs_extra
def test_scores_belong_to_their_own_tokens():
    scores = dict(llm(BEGUN, score=" Eiffel Tower banana", max_tokens=0).extra["scores"])
    assert scores["iffel"] > -0.01
    assert scores[" banana"] < -10


@needs_extra
def test_scores_match_transformers():
    transformers = pytest.importorskip("transformers")
    text = " Eiffel Tower, built in 1889 for the World's Fair, is 330 metres tall." * 6
    ours = [score for _, score in llm(BEGUN, score=text, max_tokens=0).extra["scores"]]
    tokenizer = transformers.AutoTokenizer.from_pretrained(REPOSITORY)
    model = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype="float32")
    prompt = tokenizer.apply_chat_template(BEGUN[:1], add_generation_prompt=True, tokenize=False)
    ids = tokenizer(f"{prompt}The{text}", return_tensors="pt").input_ids[0]
    everything = model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])
    theirs = everything.ravel().tolist()[-len(tokenizer(text).input_ids) :]
    gaps = [abs(a - b) for a, b in zip(ours, theirs, strict=True)]
    print(f"{len(gaps)} tokens: mean gap {sum(gaps) / len(gaps):.3f}, largest {max(gaps):.3f}")
    assert sum(gaps) / len(gaps) < 0.05  # Ours has 8-bit weights.
    assert max(gaps) < 0.5


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Repositories as a dict of files, and a cache folder of the test's own."""
    import huggingface_hub

    from pytest_promptopt.models.local import weights

    def download(repository, name, local_dir):
        (tmp_path / name).write_text(files[name])
        return tmp_path / name

    files = {}
    monkeypatch.setattr(weights, "user_cache_dir", lambda name: tmp_path)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repository: list(files))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return files


@needs_extra
def test_a_repository_of_gguf_files_is_used_as_it_is_and_fetched_once(hub):
    from pytest_promptopt.models.local.weights import find

    hub |= {name: name for name in ["m-F16.gguf", "m-Q4_K_M.gguf", "mmproj-Q4_K_M.gguf"]}
    assert find("a/b").read_text() == "m-Q4_K_M.gguf"
    hub.clear()
    assert find("a/b").read_text() == "m-Q4_K_M.gguf"


@needs_extra
def test_what_cannot_be_loaded_gives_one_message(hub, tmp_path, monkeypatch):
    hub |= {"config.json": json.dumps({"model_type": "qwen2"}), "model.safetensors": ""}
    with pytest.raises(CallError, match=r"architecture: qwen2.*often a/b-GGUF"):
        LLM("local/a/b")("hi")
    with pytest.raises(CallError, match=r"There is no file .*missing\.gguf"):
        LLM("local/models/missing.gguf")("hi")
    (tmp_path / "bad.gguf").write_text("not a model")
    with pytest.raises(CallError, match=r"bad\.gguf is not a chat model"):
        LLM(f"local/{tmp_path / 'bad.gguf'}")("hi")

    def not_found(repository):
        raise OSError("404 Client Error.\nRequest ID")

    monkeypatch.setattr("huggingface_hub.list_repo_files", not_found)
    with pytest.raises(
        CallError, match=r"Could not fetch a/b .* 404 Client Error\. Check the name"
    ):
        LLM("local/a/b")("hi")
