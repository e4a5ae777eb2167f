"""One engine for each model: it answers the queries of all running tasks in shared passes."""
