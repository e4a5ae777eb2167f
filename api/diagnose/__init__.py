"""Finds the first byte at which a text leaves a grammar, and says what could have stood there."""

from .diagnosis import Diagnosis, diagnose
from .json_documents import diagnose_json

__all__ = ["Diagnosis", "diagnose", "diagnose_json"]
