"""Writes the text between a prefix and a suffix.

The model writes on from the prefix under the grammar's masks. The continuation is then cut at a
place where the suffix has been checked to fit, or else closed. Faults on either side are patched
for the grammar alone.
"""
