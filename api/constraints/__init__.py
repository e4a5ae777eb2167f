"""Turns what users give as a constraint into a `Grammar`'s recipe, and stores recipes."""
