"""Whether a text with gaps can be completed, with a completion."""

from .choosing import filler_for
from .filler import Filler, gaps_in, joined

__all__ = ["Filler", "filler_for", "gaps_in", "joined"]
