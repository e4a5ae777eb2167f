"""Compiles the context-free form into a program for the kernels."""
