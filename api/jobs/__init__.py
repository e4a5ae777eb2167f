"""Answers the rows of a file in order, here or on Ray, and resumes after a kill."""
