"""Runs Llama-shaped models on CUDA, a whole pass in one launch of a captured graph."""
