"""The driver for sequences, choices and repetitions of other languages."""
