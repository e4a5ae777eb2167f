"""Writes a tiny Llama with a byte-level tokenizer as a GGUF file, in float32."""

import json

import gguf


def write_gguf(path, model, tags=(), change_tokens=list):
    """`tags` are tokens that are matched in any text, as Qwen's `<tool_call>` is."""
    config, tokenizer = model.config, model.tokenizer
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    file = gguf.GGUFWriter(path, "llama")
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_block_count(config.num_hidden_layers)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(heads["q_proj"])
    file.add_head_count_kv(heads["k_proj"])
    file.add_layer_norm_rms_eps(config.rms_norm_eps)

    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    kinds = dict.fromkeys(tokenizer.all_special_tokens, gguf.TokenType.CONTROL)
    kinds |= dict.fromkeys(tags, gguf.TokenType.USER_DEFINED)
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("gpt-2")
    file.add_token_list(change_tokens(tokens))
    file.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    file.add_token_merges([" ".join(merge) for merge in merges])
    file.add_bos_token_id(tokenizer.eos_token_id)
    file.add_eos_token_id(tokenizer.eos_token_id)
    file.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.weights().state_dict().items():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not halves.
            weight = weight.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        file.add_tensor(names.get_name(name, (".weight",)), weight.contiguous().numpy())
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return path
