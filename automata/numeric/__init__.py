"""Sets of exact decimal numbers, and the DFAs of their JSON spellings."""
