"""Runs Llama-shaped models on a processor, a whole pass in one call of a kernel."""
