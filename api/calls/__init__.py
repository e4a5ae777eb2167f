"""From the keywords of a call to a task for the engine, and from its text to an answer."""
