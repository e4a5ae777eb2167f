"""What a kernel raises when the array that it writes to is full. Its caller makes room."""


class HeapFullError(Exception):
    """The kernel must run again in a larger heap. Finished records can still be read."""


class ChartFullError(Exception):
    """The search must go on, or start again, in a larger chart."""
