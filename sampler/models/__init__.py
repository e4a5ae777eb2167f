"""Finding, loading and running transformers causal models."""
