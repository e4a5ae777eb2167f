"""The numba side of the driver. `layout` names every field."""
