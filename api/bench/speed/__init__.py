"""The speed table: whole calls, beside transformers with and without XGrammar."""
