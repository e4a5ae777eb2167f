"""DFA states as records that kernels can read, and the masks of the tokens that stay in them."""
