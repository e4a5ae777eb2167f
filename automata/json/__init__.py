"""The driver for JSON documents. `layout` describes its state, and `kernels` its masks."""
