"""A Whisper model for faster-whisper, converted from OpenAI's weights without torch, and synthetic speech.

`python -m tests.support.whisper base` prints a directory for AUDINOTE_SPEECH_MODEL.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tests.support.programs import require_program


def _convert_model(size, output_directory):
    import numpy as np
    from ctranslate2.specs import WhisperSpec
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    def download_file(name):
        return Path(hf_hub_download(f"openai/whisper-{size}", name))

    weights = load_file(download_file("model.safetensors"))
    shape, generation = (
        json.loads(download_file(name).read_text()) for name in ("config.json", "generation_config.json")
    )
    spec = WhisperSpec(
        *(shape[f"{side}_{count}"] for side in ("encoder", "decoder") for count in ("layers", "attention_heads"))
    )

    def load_linear(layer, *names):
        """Fuse the projections `names` into `layer`. Key projections have no bias."""
        matrices = [weights[f"{name}.weight"] for name in names]
        biases = [weights.get(f"{n}.bias", np.zeros(len(m), m.dtype)) for n, m in zip(names, matrices, strict=True)]
        layer.weight, layer.bias = np.concatenate(matrices), np.concatenate(biases)

    def load_layer_norm(layer, name):
        layer.gamma, layer.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def load_attention(layer, name, *fused):
        load_layer_norm(layer.layer_norm, f"{name}_layer_norm")
        for linear, parts in zip(layer.linear, (*fused, ["out"]), strict=True):
            load_linear(linear, *(f"{name}.{part}_proj" for part in parts))

    for side, stack in (("model.encoder", spec.encoder), ("model.decoder", spec.decoder)):
        stack.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
        load_layer_norm(stack.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(stack.layer):
            name = f"{side}.layers.{number}"
            load_attention(layer.self_attention, f"{name}.self_attn", "qkv")
            if stack is spec.decoder:
                load_attention(layer.attention, f"{name}.encoder_attn", "q", "kv")
            load_layer_norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            load_linear(layer.ffn.linear_0, f"{name}.fc1")
            load_linear(layer.ffn.linear_1, f"{name}.fc2")
    load_linear(spec.encoder.conv1, "model.encoder.conv1")
    load_linear(spec.encoder.conv2, "model.encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["model.decoder.embed_tokens.weight"]

    tokenizer = Tokenizer.from_file(str(download_file("tokenizer.json")))
    spec.register_vocabulary([tokenizer.id_to_token(number) for number in range(shape["vocab_size"])])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.validate()
    spec.optimize(quantization="float16")
    output_directory.mkdir(exist_ok=True)
    spec.save(str(output_directory))
    shutil.copyfile(download_file("tokenizer.json"), output_directory / "tokenizer.json")


def get_whisper_model(size="tiny"):
    """Return the model's directory. It is cached beside the Hugging Face cache, so it is converted only once."""
    from huggingface_hub import cached_assets_path

    directory = cached_assets_path("audinote", "whisper") / size
    with FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            partial_directory = directory.with_suffix(".partial")
            _convert_model(size, partial_directory)
            partial_directory.rename(directory)
    return directory


def synthesize_speech(text, path):
    subprocess.run([require_program("espeak-ng"), "-v", "en-us", "-s", "140", "-w", path, text], check=True)
    return path


def compute_word_error_rate(reference, hypothesis):
    """Return the word-level edit distance, divided by the number of words in `reference`."""
    reference, hypothesis = (re.findall(r"[\w']+", text.lower()) for text in (reference, hypothesis))
    row = list(range(len(hypothesis) + 1))
    for count, word in enumerate(reference, 1):
        previous_row, row = row, [count]
        for index, other in enumerate(hypothesis):
            row.append(min(previous_row[index] + (word != other), previous_row[index + 1] + 1, row[-1] + 1))
    return row[-1] / len(reference)


if __name__ == "__main__":
    print(get_whisper_model(*sys.argv[1:]))
