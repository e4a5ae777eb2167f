"""Keeps a way to finish the text within the tokens that are left."""
