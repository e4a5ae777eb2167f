"""Constrained denoising: `loop` fills a `canvas`, at the pace that one of the `policies` sets."""
