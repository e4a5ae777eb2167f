"""Short records written from templates, so that their answers are known."""

from __future__ import annotations

import random
from calendar import month_name
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any, NamedTuple

from .examples import Example, chat, closed_object, dealt

_RECORDS_OF_A_KIND = 500
_WORKED_EXAMPLES = 3


class _Slot(NamedTuple):
    schema: dict[str, Any]
    draw: Callable[[random.Random], tuple[str, Any]]
    """Gives a value as a text spells it, and as the answer has it."""


def _words(*columns: str) -> _Slot:
    def draw(rng: random.Random) -> tuple[str, str]:
        text = " ".join(rng.choice(column.split(", ")) for column in columns)
        return text, text

    return _Slot({"type": "string"}, draw)


def _enum(listed: str) -> _Slot:
    return _Slot({"type": "string", "enum": listed.split(", ")}, _words(listed).draw)


def _integer(least: int, most: int) -> _Slot:
    schema = {"type": "integer", "minimum": 0, "maximum": 10 * most}
    return _Slot(schema, lambda rng: (str(number := rng.randint(least, most)), number))


def _boolean(yes: str, no: str) -> _Slot:
    return _Slot({"type": "boolean"}, lambda rng: rng.choice([(yes, True), (no, False)]))


def _price(rng: random.Random) -> tuple[str, float]:
    amount = rng.randint(100, 40_000) / 100
    return f"{amount:.2f}", amount


def _date(rng: random.Random) -> tuple[str, str]:
    day = date(2015, 1, 1) + timedelta(rng.randrange(3650))
    return rng.choice([str(day), f"{month_name[day.month]} {day.day}, {day.year}"]), str(day)


_GIVEN_NAMES = "Amara, Bruno, Chen, Dalia, Emil, Farah, Goran, Hana, Ivan, Jonas, Keiko, Lucia"
_SURNAMES = "Adler, Baptiste, Costa, Dunn, Eriksen, Fischer, Gupta, Haddad, Ito, Novak, O'Brien"
_SLOTS = {
    "name": _words(_GIVEN_NAMES, _SURNAMES),
    "city": _words("Lisbon, Oslo, New York, Nairobi, Lima, Osaka, Cape Town, Lyon, Perth, Quito"),
    "item": _words("red, steel, oak, small, folding", "lamp, chair, kettle, desk, ladder, shelf"),
    "pet": _words("Biscuit, Luna, Pepper, Milo, Ziggy, Nala, Otis, Clover"),
    "age": _integer(18, 90),
    "quantity": _integer(2, 400),
    "nights": _integer(2, 21),
    "ticket": _integer(100, 9999),
    "price": _Slot({"type": "number"}, _price),
    "date": _Slot({"type": "string", "format": "date"}, _date),
    "species": _enum("cat, dog, rabbit, parrot, hamster"),
    "priority": _enum("low, medium, high, urgent"),
    "vaccinated": _boolean("vaccinated", "not vaccinated"),
    "paid": _boolean("paid", "not paid"),
}
_TEMPLATES = {
    "person": ("{name}, {age}, lives in {city}.", "{city} is home to {name}, who is {age}."),
    "order": (
        "We ordered {quantity} of the {item} at ${price} each.",
        "The {item} costs ${price}, and we need {quantity}.",
    ),
    "pet": (
        "{pet} is a {species} and is {vaccinated}.",
        "Our {species}, {pet}, is {vaccinated}.",
    ),
    "booking": (
        "{name} arrives on {date} for {nights} nights. The room is {paid}.",
        "A stay of {nights} nights from {date} is booked for {name}, and is {paid}.",
    ),
    "ticket": (
        "Ticket {ticket} has {priority} priority and goes to {name}.",
        "{name} opened ticket {ticket}, with {priority} priority.",
    ),
}


def extraction_examples(seed: int) -> list[Example]:
    rng = random.Random(seed)
    return dealt([_of_kind(kind, rng) for kind in _TEMPLATES], rng)


def _of_kind(kind: str, rng: random.Random) -> list[Example]:
    templates = _TEMPLATES[kind]
    slots = {key: slot for key, slot in _SLOTS.items() if f"{{{key}}}" in templates[0]}
    schema = closed_object({key: slot.schema for key, slot in slots.items()}, slots)
    answers = {}
    for _ in range(_RECORDS_OF_A_KIND):
        drawn = {key: slot.draw(rng) for key, slot in slots.items()}
        text = rng.choice(templates).format_map({key: each[0] for key, each in drawn.items()})
        answers[text] = {key: each[1] for key, each in drawn.items()}
    records = list(answers.items())
    request, worked = f"Extract the {kind} as JSON.", records[:_WORKED_EXAMPLES]
    return [
        Example(f"{kind}/{number}", kind, chat(request, worked, text), schema, answer)
        for number, (text, answer) in enumerate(records[_WORKED_EXAMPLES:])
    ]
