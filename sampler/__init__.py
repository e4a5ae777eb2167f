"""Models and their caches, and the decode loop."""
