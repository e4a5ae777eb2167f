"""Tool calls: what the tools are, how a model writes calls, and how they are read back."""
