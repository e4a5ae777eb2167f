"""Scores a tree of drafted tokens in one pass. The drafters are in `accel.drafters`."""
