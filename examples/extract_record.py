"""Extracts a typed record from a paragraph. The first run downloads the model (0.7 GB).

Usage: python examples/extract_record.py [MODEL]
"""

import sys
from typing import Literal

from pydantic import BaseModel, Field

import gramrail


class Person(BaseModel):
    name: str
    age: int = Field(ge=0, le=130)
    city: str = Field(description="Where the person lives now")
    job: Literal["teacher", "engineer", "doctor", "artist"]
    languages: list[str] = Field(description="Languages that the person speaks", max_length=5)


PARAGRAPH = (
    "Marta Keller, 41, lives in Lisbon, where she designs bridges as a civil engineer. "
    "She speaks German and Portuguese."
)

print(PARAGRAPH, end="\n\n", flush=True)
result = gramrail.generate(PARAGRAPH, model=sys.argv[1] if sys.argv[1:] else None, schema=Person)
print(repr(result.value), end="\n\n")

stats = result.stats
print(
    f"{stats.tokens} tokens ({stats.forced_tokens} forced) in {stats.model_passes} model passes"
    f" and {stats.seconds:.1f} s, of which {stats.mask_seconds * 1000:.1f} ms on masks"
)
