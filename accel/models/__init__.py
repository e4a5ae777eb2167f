"""A model as users hold it: where it is stored, its tokenizer, and what it can score."""
