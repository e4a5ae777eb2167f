"""Constraints written as code: checks, asked lazily, and the search that satisfies them."""
