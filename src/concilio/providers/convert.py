"""Turns a Llama or Granite model in safetensors into a quantised GGUF file, without PyTorch."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from concilio.errors import UsageError

Weights = NDArray[np.float32]
Q4, Q8 = gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q8_0
FOUR_BITS_FROM = 4 * 10**9
"""Bytes of weights, about two billion parameters. A smaller model loses too much at 4 bits."""
USE_GGUF = "Name a GGUF file or repository of this model instead."

# llama.cpp knows each way of splitting text by a name, where tokenizer.json lists its stages.
PRE_TOKENIZERS = {
    ("Digits", "ByteLevel"): "smollm",
    ("Split", "ByteLevel"): "llama-bpe",
    ("ByteLevel",): "gpt-2",
}


def check_convertible(config: dict[str, Any]) -> None:
    if (architecture := config.get("model_type")) not in ("llama", "granite"):
        raise UsageError(f"its architecture is `{architecture}`, not Llama or Granite", USE_GGUF)
    if config.get("rope_scaling") or config.get("quantization_config"):
        raise UsageError("it has scaled positions or quantised weights", USE_GGUF)


def convert(folder: Path, target: Path, progress: Callable[[int], None]) -> None:
    """`progress` is told each quarter, as a percentage."""
    config = json.loads((folder / "config.json").read_bytes())
    check_convertible(config)
    heads = config["num_attention_heads"]
    kv_heads = config.get("num_key_value_heads", heads)
    head_size = config.get("head_dim") or config["hidden_size"] // heads

    writer = gguf.GGUFWriter(target, config["model_type"], use_temp_file=True)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config.get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if granite := config["model_type"] == "granite":  # It is Llama with four scale factors.
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])
    _add_vocabulary(writer, folder, config["vocab_size"], "refact" if granite else None)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    shards = sorted(folder.glob("model*.safetensors"))
    size, done = sum(shard.stat().st_size for shard in shards), 0
    large = size >= FOUR_BITS_FROM
    for shard in shards:
        for source, tensor in SafetensorsLocal(shard).tensors.items():
            name = names.get_name(source, try_suffixes=(".weight", ".bias"))
            if name is None or source.endswith("inv_freq"):
                continue
            before, done = done, done + tensor.data_range.size
            if large and (quarters := 4 * done // size) > 4 * before // size:
                progress(25 * quarters)
            weights = _floats(tensor)
            if ".attn_q." in name or ".attn_k." in name:
                weights = _interleave(weights, heads if ".attn_q." in name else kv_heads)
            if weights.ndim == 2 and weights.shape[1] % 32 == 0:
                bits = Q4 if large and name.startswith("blk.") else Q8
                writer.add_tensor(name, gguf.quantize(weights, bits), raw_dtype=bits)
            else:
                writer.add_tensor(name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int, splitter: str | None) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    pre = tokenizer.get("pre_tokenizer") or {}
    stages = tuple(stage.get("type") for stage in pre.get("pretokenizers", [pre]))
    if stages not in PRE_TOKENIZERS:
        raise UsageError("its tokenizer is not a byte-level one", USE_GGUF)
    added = {token["id"]: token for token in tokenizer["added_tokens"]}
    words = {number: word for word, number in tokenizer["model"]["vocab"].items()}
    words |= {number: token["content"] for number, token in added.items()}
    control, normal = gguf.TokenType.CONTROL, gguf.TokenType.NORMAL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter or PRE_TOKENIZERS[stages])
    writer.add_token_list([words.get(n, f"[PAD{n}]") for n in range(size)])
    writer.add_token_types([control if n in added else normal for n in range(size)])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _floats(tensor: LocalTensor) -> Weights:
    kind = gguf.GGMLQuantizationType[tensor.dtype]
    return gguf.dequantize(tensor.mmap_bytes(), kind).reshape(tensor.shape)


def _interleave(weights: Weights, heads: int) -> Weights:
    """llama.cpp rotates neighbouring pairs of a head, where Hugging Face rotates its halves."""
    return weights.reshape(heads, 2, -1, *weights.shape[1:]).swapaxes(1, 2).reshape(weights.shape)
