"""The same answers, sooner."""
