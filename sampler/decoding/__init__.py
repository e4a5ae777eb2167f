"""Writes one answer along one path: the samplers "mask" and "awrs"."""
