"""Turning a checkpoint of the SmolLM family into a quantized GGUF file."""

import ctypes
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import huggingface_hub
import llama_cpp
import ml_dtypes  # noqa: F401  (teaches NumPy the checkpoint's bfloat16)
from safetensors import safe_open

from pytest_promptopt.errors import CallError

_SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json")
_LARGE = 2048  # From this hidden size, 4 bits for speed. Smaller models are fast at 8.


def convert(repository: str, files: list[str], scratch: Path) -> Path:
    """Check the small files first, so that an unsupported model's weights are never fetched."""

    def download(name: str) -> Path:
        return Path(huggingface_hub.hf_hub_download(repository, name, local_dir=scratch))

    def read(name: str) -> Any:
        return json.loads(download(name).read_bytes()) if name in files else {}

    shards = [name for name in files if name.startswith("model") and name.endswith(".safetensors")]
    config, tokenizer, chat = map(read, _SETTINGS)
    if not (shards and _is_smollm(config, tokenizer) and "chat_template" in chat):
        raise CallError(
            f"{repository} (architecture: {config.get('model_type', 'unknown')}) holds no GGUF "
            "file, and only chat models built like SmolLM2 are converted. Name a repository of "
            f"GGUF files, often {repository}-GGUF, or the path of one such file."
        )
    wide, small = scratch / "float16.gguf", scratch / "quantized.gguf"
    writer = gguf.GGUFWriter(wide, "llama")
    _write_architecture(writer, config)
    _write_tokenizer(writer, tokenizer, config)
    writer.add_chat_template(chat["chat_template"])
    for shard in shards:
        for name, weight in _tensors(download(shard), config):
            writer.add_tensor(name, weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)  # Or a line for each tensor.
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0
    if config["hidden_size"] >= _LARGE:
        options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    if llama_cpp.llama_model_quantize(bytes(wide), bytes(small), ctypes.byref(options)):
        raise CallError(f"Could not quantize {repository}. Is the disk of {scratch.parent} full?")
    return small


def _is_smollm(config: dict[str, Any], tokenizer: dict[str, Any]) -> bool:
    # Another way of splitting text would convert without complaint, and then answer badly.
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    return (
        config.get("model_type") == "llama"
        and not config.get("rope_scaling")
        and [step["type"] for step in steps] == ["Digits", "ByteLevel"]
    )


def _tensors(shard: Path, config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(shard, framework="numpy") as checkpoint:
        for name in checkpoint.keys():  # noqa: SIM118  (it is not a dict)
            weight = checkpoint.get_tensor(name).astype("float32")
            if "q_proj" in name:
                weight = _pair_rotary_halves(weight, config["num_attention_heads"])
            if "k_proj" in name:
                weight = _pair_rotary_halves(weight, config["num_key_value_heads"])
            stored = weight if weight.ndim == 1 else weight.astype("float16")
            yield names.get_name(name, try_suffixes=(".weight",)), stored


def _pair_rotary_halves(weight: Any, heads: int) -> Any:
    """Reorder each head's rows from two halves to the adjacent pairs that llama.cpp reads."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def _write_architecture(writer: Any, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _write_tokenizer(writer: Any, tokenizer: dict[str, Any], config: dict[str, Any]) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    merges = [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
