"""The same answers, sooner. `apply_mask` loads on first use, since it imports torch."""

from typing import TYPE_CHECKING

__all__ = ["apply_mask"]

if TYPE_CHECKING:
    from .masking import apply_mask
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .masking import apply_mask

        return apply_mask
