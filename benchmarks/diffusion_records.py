"""Generated records for the diffusion benchmarks: a sentence about a person, and its JSON.

One name in ten, chosen by a checksum, is kept for testing and never trained on.
"""

import random
import zlib


def _listed(text):
    return [item.strip() for item in text.split(",")]


FIRST_NAMES = _listed(
    """Ada, Alan, Amir, Anna, Boris, Carla, Chen, Clara, David, Elena, Emil, Farah, Grace, Hana,
    Hugo, Ines, Ivan, Jonas, Julia, Kofi, Lena, Luis, Maria, Mei, Nadia, Omar, Priya, Rosa, Tom,
    Yuki"""
)
LAST_NAMES = _listed(
    """Adams, Berg, Brown, Costa, Diaz, Evans, Fischer, Garcia, Haddad, Ito, Jensen, Khan, Kim,
    Lopez, Meyer, Novak, Okafor, Patel, Rossi, Sato, Silva, Smith, Weber, Wong, van Dijk,
    de Luca"""
)
CITIES = _listed(
    """Athens, Berlin, Cairo, Delhi, Dublin, Lagos, Lima, Lisbon, London, Madrid, Oslo, Paris,
    Prague, Rome, Seoul, Tokyo, Buenos Aires, Cape Town, Hong Kong, New York, San Diego,
    San Jose"""
)
JOBS = _listed(
    """baker, chemist, dentist, farmer, judge, lawyer, nurse, painter, pilot, plumber, teacher,
    writer, bus driver, taxi driver, civil engineer, software engineer, tour guide"""
)
HOBBIES = _listed(
    """chess, cooking, cycling, dancing, fishing, golf, hiking, knitting, poetry, pottery, rowing,
    running, sailing, singing, tennis, yoga"""
)
STREETS = _listed("Ash, Bridge, Castle, Church, Elm, Maple, Mill, Oak, Park, Station")
STREET_KINDS = _listed("Avenue, Lane, Road, Street")
FIRMS = _listed("Acme, Apex, Delta, Nova, Orbit, Prime, Summit, Union, Vertex, Zenith")
FIRM_KINDS = _listed("Foods, Group, Labs, Media, Works")
SENTENCES = (
    "{name}, {age}, of {street} in {city}, is a {job} at {employer} who likes {hobbies}.",
    "{name} is {age}, lives on {street} in {city} and is a {job} at {employer}. Likes {hobbies}.",
    "On {street} in {city}, the {employer} {job} {name}, aged {age}, enjoys {hobbies}.",
    "At {age}, {name} loves {hobbies}, and is a {job} with {employer} on {street}, {city}.",
    "A {job} at {employer} who likes {hobbies}, {name} of {street}, {city}, just turned {age}.",
    "Fond of {hobbies}, {name} is a {job} of {age} at {employer}, living on {street} in {city}.",
)
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer", "minimum": 0},
        "street": {"type": "string"},
        "city": {"type": "string"},
        "job": {"type": "string"},
        "employer": {"type": "string"},
        "hobbies": {"type": "array", "items": {"type": "string"}, "minItems": 1},
    },
    "required": ["name", "age", "street", "city", "job", "employer", "hobbies"],
    "additionalProperties": False,
}


def draw_record(rng, held_out):
    """A sentence and the record that it states."""
    while True:
        name = f"{rng.choice(FIRST_NAMES)} {rng.choice(LAST_NAMES)}"
        if (zlib.crc32(name.encode()) % 10 == 0) == held_out:
            break
    record = {
        "name": name,
        "age": rng.randint(20, 69),
        "street": f"{rng.choice(STREETS)} {rng.choice(STREET_KINDS)}",
        "city": rng.choice(CITIES),
        "job": rng.choice(JOBS),
        "employer": f"{rng.choice(FIRMS)} {rng.choice(FIRM_KINDS)}",
        "hobbies": sorted(rng.sample(HOBBIES, rng.randint(1, 3))),
    }
    *others, last = record["hobbies"]
    hobbies = f"{', '.join(others)} and {last}" if others else last
    return rng.choice(SENTENCES).format(**{**record, "hobbies": hobbies}), record


def test_records(count, seed=0):
    rng = random.Random(seed)
    return [draw_record(rng, held_out=True) for _ in range(count)]
