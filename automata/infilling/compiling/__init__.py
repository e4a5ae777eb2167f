"""Writes regular and context-free languages into programs for the search."""
