"""Models and their caches, and the decode loop.

Only `models.context` and `models.placement` load torch when imported, so bad input can be
refused before anything slow has started.
"""
