"""Writes the text between a prefix and a suffix.

The model writes on from the prefix under the grammar's masks. The continuation is then cut at a
place where the suffix has been checked to fit, or else joined to the suffix by a completion.
"""
