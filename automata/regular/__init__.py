"""Regular languages over code points, and their lazily built DFAs."""
