"""SmolLM2 as a GGUF file for llama-server: python -m tests.llm.llama FILE [MODEL]"""

import json
import sys
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_gguf(path, model=SMOL):
    config, tokenizer, chat = (
        json.loads(Path(hf_hub_download(model, f"{name}.json")).read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    out = gguf.GGUFWriter(path, "llama")
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(heads)
    out.add_head_count_kv(kv_heads)
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens, special = sorted(vocabulary, key=vocabulary.get), len(tokenizer["added_tokens"])
    kinds = [gguf.TokenType.CONTROL] * special + [gguf.TokenType.NORMAL] * (len(tokens) - special)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types(kinds)
    out.add_token_merges(tokenizer["model"]["merges"])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(model, "model.safetensors")).items():
        weight = tensor.float().numpy()
        if count := {"q_proj": heads, "k_proj": kv_heads}.get(name.split(".")[-2]):
            # llama.cpp rotates adjacent pairs, and transformers the two halves of a head.
            weight = (
                weight.reshape(count, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
            )
        out.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    return path


if __name__ == "__main__":
    write_gguf(*sys.argv[1:])
