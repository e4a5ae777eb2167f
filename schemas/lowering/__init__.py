"""Decides which parts of a schema can be met, and offers only those to the JSON driver."""
