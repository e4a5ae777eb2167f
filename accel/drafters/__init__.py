"""Guesses at the next tokens, one way to a file. A bad guess costs time, never correctness."""
