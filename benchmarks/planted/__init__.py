"""Three small languages, each with a grammar, a parser and a printer; and their bugs."""
