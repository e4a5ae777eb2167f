"""Slot filling on SNIPS (Coucke et al. 2018), from the train_*.json files of its repository."""

from __future__ import annotations

import json
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from ...grammar import GramrailError
from .examples import Example, chat, closed_object, dealt

WORKED_EXAMPLES = 4
Utterances = dict[str, dict[str, str]]
"""Each text's slots, in the order in which it has them."""


def snips_examples(folder: Path, seed: int, worked: int = WORKED_EXAMPLES) -> list[Example]:
    """The utterances that come after `worked` examples are the same for any number up to four."""
    rng, groups = random.Random(seed), []
    for intent, utterances in read_intents(folder).items():
        slots = _in_usual_order(utterances)
        schema = closed_object({slot: {"type": "string"} for slot in slots})
        texts = rng.sample(list(utterances), len(utterances))
        # Some engines hold keys to the schema's order, so the worked examples keep to it too.
        shown = [
            (text, {slot: utterances[text][slot] for slot in slots if slot in utterances[text]})
            for text in texts[:worked]
        ]
        group = []
        for number, text in enumerate(texts[WORKED_EXAMPLES:]):
            prompt = chat("Extract the slots as JSON.", shown, text)
            group.append(Example(f"{intent}/{number}", intent, prompt, schema, utterances[text]))
        groups.append(group)
    return dealt(groups, rng)


def read_intents(folder: Path) -> dict[str, Utterances]:
    """An utterance with no slot, or with one slot twice, is left out."""
    intents: dict[str, Utterances] = defaultdict(dict)
    for path in sorted(folder.rglob("train_*.json")):
        try:
            for intent, records in json.loads(path.read_bytes().decode(errors="replace")).items():
                for parts in (record["data"] for record in records):
                    named = [part for part in parts if "entity" in part]
                    slots = {part["entity"]: part["text"].strip() for part in named}
                    if 0 < len(slots) == len(named):
                        intents[intent]["".join(part["text"] for part in parts).strip()] = slots
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise GramrailError(f"is not a file of SNIPS: {error!r}", path.name) from error
    if not intents:
        raise GramrailError("found no train_*.json file of SNIPS", "PATH")
    return intents


def _in_usual_order(utterances: Utterances) -> list[str]:
    places = defaultdict(list)
    for slots in utterances.values():
        for place, slot in enumerate(slots):
            places[slot].append((place + 0.5) / len(slots))
    return sorted(places, key=lambda slot: fmean(places[slot]))
