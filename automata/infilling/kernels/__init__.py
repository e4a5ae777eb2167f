"""The search for a text in both a language and a template."""
