"""A script that loads a file and makes a context, to see whether llama.cpp survives it."""

import sys

if __name__ == "__main__":
    import llama_cpp

    settings = llama_cpp.llama_model_default_params()
    settings.n_gpu_layers, settings.use_extra_bufts = 0, False  # The weights are only mapped.
    if model := llama_cpp.llama_model_load_from_file(bytes.fromhex(sys.argv[1]), settings):
        small = llama_cpp.llama_context_default_params()
        small.n_ctx = small.n_batch = small.n_ubatch = 32
        llama_cpp.llama_init_from_model(model, small)
