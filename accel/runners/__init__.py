"""Runners: each makes the passes that the engine asks for, with one kind of model."""
