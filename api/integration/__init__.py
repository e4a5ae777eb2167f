"""Constraints inside transformers' own `generate`."""
