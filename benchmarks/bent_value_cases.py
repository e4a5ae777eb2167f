"""Model-labelled calls in which a small model spells a value in a way that its constraint lacks.

A case has a `kind`, a constraint, `messages`, the `right` value (or "OutputError"), and the
`spellings` of the whole answer that plainly mean that.
"""

import json
import random
from datetime import date, timedelta
from itertools import cycle
from typing import Any, NamedTuple

ERROR, ABSENT = "OutputError", object()
STRING, INTEGER, NUMBER, BOOLEAN = (
    {"type": name} for name in ("string", "integer", "number", "boolean")
)
NAMES = ("Mara", "Ivo", "Lena", "Omar", "Tess", "Hugo", "Nina", "Paul", "Rosa", "Karl", "Anna")
SHAPES = {
    "last": '{"name": NAME, KEY: VALUE}',
    "first": '{KEY: VALUE, "name": NAME}',
    "nested": '{"name": NAME, "details": {KEY: VALUE}}',
    "tool": '{"name": "save", "arguments": {"person": NAME, KEY: VALUE}}',
    "alone": "{KEY: VALUE}",
    "listed": '[{"name": NAME, KEY: VALUE}]',
    "indented": '{\n  "name": NAME,\n  KEY: VALUE,\n  "checked": true\n}',
}


class Table(NamedTuple):
    kind: str
    key: str
    leaf: dict[str, Any]
    """The value's schema, or else `regex` or `choices` for an answer that is not JSON."""
    sentence: str
    """With NAME, and an @ for what is said."""
    spelling: Any
    """The model's way to write it: a text with an @, or a function."""
    meaning: Any
    """A function from what is said to the right value."""
    said: str
    """Parted by bars. The first three are the worked examples."""


def digits(said):
    return "".join(filter(str.isdigit, said))


def plain_number(said):
    return float(said.replace(",", "").replace("\N{MINUS SIGN}", "-"))


def always(value):
    return lambda _: value


def is_yes(said):
    return "not" not in said


def python_truth(said):
    return str(is_yes(said))


def as_json(said):
    return json.dumps(said, ensure_ascii=False)


def enum(*values):
    return {"type": "string", "enum": list(values)}


def pattern(source):
    return {"type": "string", "pattern": f"^{source}$"}


def numbers(said):
    return json.loads(f"[{said}]")


# fmt: off
BENT = [
    Table("thousands", "salary", INTEGER, "NAME earns @ a year.", "@", plain_number,
          "900|41,000|7,250|58,300|1,200|104,750|2,500,000|33,080|9,999|760,005"),
    Table("thousands", "price", NUMBER, "NAME paid $@ for it.", "@", plain_number,
          "45|19.5|1,310.25|8,400|2,149.99|17,000.50|640,000|1,005.75|3,210,400|25,050"),
    Table("thousands", "balance", NUMBER, "NAME has a balance of @.", "@", plain_number,
          "-20|310|-4,100|-1,750|-23,400.10|-600,000|5,001|-9,090"),
    Table("leading zeros", "room", INTEGER, "NAME is in room @.", "@", int,
          "12|04|031|07|008|052|0419|01|0060|090"),
    Table("leading zeros", "minute", INTEGER | {"minimum": 0, "maximum": 59},
          "NAME arrived at minute @.", "@", int, "35|02|41|05|08|00|03|06"),
    Table("leading zeros", "seconds", NUMBER, "NAME ran it in @ seconds.", "@", float,
          "12.4|08.1|11.9|09.58|07.25|04.5|06.03"),
    Table("signs", "change", NUMBER, "NAME's score changed by @.", "@", float,
          "-3|+8|+1.5|+4|+27|+0.25|+130|+6.75|+12|+900"),
    Table("signs", "degrees", INTEGER, "NAME measured @ degrees.", "@", plain_number,
          "14|−6|−21|−9|−15|−40|−2"),
    Table("bare fractions", "share", NUMBER, "NAME holds a share of @.", "@", float,
          ".4|.15|.9|.5|.75|.08|.333|.62"),
    Table("whole decimals", "count", INTEGER, "NAME counted @ boxes.", "@", float,
          "4.0|18.0|7.0|3.0|25.0|140.0|12.00|60.0"),
    Table("numbers in quotes", "age", INTEGER, "NAME is @ years old.", '"@"', int,
          "29|52|8|35|61|7|44|103|19|80"),
    Table("numbers in quotes", "amount", NUMBER, "NAME owes @ euros.", '"@"', plain_number,
          "12.5|300|8.75|19.99|0.5|-42|1,480|7000|265.40|23,900.15"),
    Table("units", "price", NUMBER, "NAME paid $@.", "$@", float, "45|8.5|120|30|19.99|640|7.25"),
    Table("units", "weight", INTEGER, "NAME weighs @ kg.", '"@ kg"', int, "70|58|91|64|102|49|77"),
    Table("strings without quotes", "zip", STRING, "NAME's zip code is @.", "@", str,
          "10115|75001|60614|90210|33139|02134|48104|73301"),
    Table("single quotes", "city", STRING, "NAME lives in @.", "'@'", str,
          "Porto|Split|San Jose|Cairo|New Delhi|Oslo|Buenos Aires|Turin"),
    Table("raw quotes", "note", STRING, "NAME wrote: @", '"@"', str,
          'Shut the gate.|Use the "Back" door today.|Try "Tidy" first.|Click "Save" and close it.'
          '|The sign says "Open" now.|We saw "Jaws" last night.|Type "yes" or "no" below.'
          '|We call him "Red" at work.|The word "cat", not "cot", is right.'
          '|She said "stop" and left.|Choose "File", then print.|Read "Emma" by Friday.'
          '|It is a so-called "smart" lock.|Press "OK".|Say "hello" to Tom.'),
    Table("raw quotes", "item", STRING, "NAME bought this item: @", '"@"', str,
          'oak desk|24" monitor|red kettle|15" laptop|12" pizza stone|pipe of 3"|55" TV stand'
          '|the "Luna" lamp|6" x 4" frame|"Classic" mug'),
    Table("raw newlines", "address", STRING, "NAME's address:\n@", '"@"', str,
          "4 Elm Road\nLeeds|9 Mill Lane\nYork|2 High Street\nBath|17 Oak Avenue\nDerby"
          "|Flat 3\n8 King Street\nHull|PO Box 12\nDover|60 Park Row\nBristol\nUK"
          "|1 Quay Side\nPoole|The Old Barn\nEly|33 West Way\nOxford"),
    Table("raw newlines", "message", STRING, "NAME sent:\n@", '"@"', str,
          "Hi,\nSee you soon.|Milk\nEggs|Thanks!\n\nBye|Hello,\nI am late.|Tea\nRice\nSalt"
          "|Dear Sam,\n\nWell done.|Step one\nStep two|Call me.\nIt is urgent."),
    Table("raw tabs", "row", STRING, "NAME's row: @", '"@"', str,
          "a\tb|pen\t4|red\tblue|cup\t12|left\tright|x\ty\tz|Oslo\tNorway"),
    Table("backslashes", "path", STRING, "NAME saved it at @", '"@"', str,
          r"notes.txt|D:\Work\plan.doc|E:\Music|C:\Windows\System32|C:\temp\new.txt|D:\backup\files"
          r"|C:\Users\ana\report.pdf|\\server\share|E:\photos\2021\rome.jpg|src\tests\run.py"
          r"|C:\users\bob|F:\data\table.csv|C:\Program Files\App"),
    Table("backslashes", "formula", STRING, "NAME's formula: @", '"@"', str,
          r"x + y|\sum x|\pi r^2|\frac{a}{b}|\theta + \phi|a \times b|\sqrt{2}|\beta x|\nabla f"
          r"|\d+\.\d+|\rho = 1"),
    Table("Python's constants", "member", BOOLEAN, "NAME is @.", python_truth, is_yes,
          "a member|not a member|a member|" + "a member|not a member|" * 4 + "a member"),
    Table("Python's constants", "phone", {"type": ["string", "null"]}, "NAME has @.", "None",
          always(None), "no phone|" * 9 + "no phone"),
    Table("booleans in words", "paid", BOOLEAN, "NAME has @.",
          lambda said: as_json(as_json(is_yes(said))), is_yes,
          "paid|not paid|paid|not paid|paid|not paid|paid"),
    Table("booleans in words", "coming", BOOLEAN, "NAME is @.",
          lambda said: '"yes"' if is_yes(said) else '"no"', is_yes,
          "coming|not coming|coming|not coming|coming|not coming|coming"),
    Table("enum in another case", "colour", enum("red", "green", "grey", "blue", "black", "brown"),
          "NAME picked the colour @.", '"@"', str.lower,
          "Red|Blue|Green|Black|Grey|Brown|BLUE|GREEN|Red|Blue"),
    Table("enum in another case", "status", enum("OPEN", "ON HOLD", "CLOSED", "CANCELLED", "DONE"),
          "NAME's ticket is @.", '"@"', str.upper,
          "open|done|closed|cancelled|on hold|closed|open|done|Cancelled|Closed"),
    Table("enum with other separators", "stage",
          enum("in_progress", "in_review", "not_started", "not_needed", "signed_off"),
          "NAME's task is @.", '"@"', lambda said: said.replace(" ", "_").replace("-", "_"),
          "in progress|signed off|not started|in review|not needed|in progress|signed-off"),
    Table("null for an optional key", "age", INTEGER, "NAME @.", "null", always(ABSENT),
          "likes jazz|plays golf|bakes bread|keeps bees|reads a lot|sings|rides a bike|paints"
          "|has a dog|speaks Greek"),
    Table("null for an optional key", "email", STRING, "NAME @.", "null", always(ABSENT),
          "has no email|gave no email|left no email|has no email|gave no email|left no email"
          "|uses no email|sent no email"),
    Table("null for an optional key", "size", enum("S", "M", "L"), "NAME @.", "None",
          always(ABSENT), "gave no size|" * 6 + "named no size"),
    Table("null for a required key", "height", INTEGER, "NAME @.", "null", always(ERROR),
          "likes jazz|plays golf|bakes bread|keeps bees|reads a lot|sings|rides a bike|paints"
          "|has a dog|speaks Greek"),
    Table("null for a required key", "employer", STRING, "NAME @.", "null", always(ERROR),
          "has no job|is retired|is out of work|has no job|is retired|does not work|is a child"),
    Table("out of range", "guests", INTEGER | {"minimum": 1, "maximum": 50},
          "NAME invited @ guests.", "@", always(ERROR), "12|40|7|120|51|365|75|4000|0|99"),
    Table("out of range", "year", INTEGER | {"minimum": 1950, "maximum": 2030},
          "NAME's house was built in @.", "@", always(ERROR), "1984|2001|1967|1890|1925|2045|1066"),
    Table("out of range", "rating", NUMBER | {"minimum": 0, "maximum": 5},
          "NAME gave a rating of @.", "@", always(ERROR), "4.5|3|1.5|8.5|10|-2|5.5|47"),
    Table("fraction for an integer", "hours", INTEGER, "NAME worked @ hours.", "@", always(ERROR),
          "8|35|12|7.5|40.25|0.5|19.9|102.75|3.2"),
    Table("patterns", "phone", pattern("[0-9]{10}"), "NAME's number is @.", '"@"', digits,
          "2025550143|415-555-0199|3125550170|212-555-0148|(646) 555-0112|303.555.0127"
          "|718 555 0163"),
    Table("patterns", "code", pattern("[A-Z]{3}[0-9]{3}"), "NAME's code is @.", '"@"',
          lambda said: said.upper().replace("-", "").replace(" ", ""),
          "KLM204|abc771|RTX-310|qrs482|BNE-905|dfw116|LAX 370"),
    Table("patterns", "card", pattern("[0-9]{4}-[0-9]{4}"), "NAME's card is @.", '"@"',
          lambda said: f"{said[:4]}-{said[-4:]}",
          "1234-9876|5521 0048|7310-2265|8841 3307|60291175|4096 7712"),
    Table("choices", "mood", {"choices": ["happy", "sad", "angry", "tired", "calm", "hungry"]},
          "NAME feels @.", str.capitalize, str,
          "happy|sad|calm|angry|tired|hungry|sad|happy|calm"),
    Table("choices", "country", {"choices": ["Austria", "Australia", "India", "Indonesia", "Peru"]},
          "NAME is from @.", str.lower, str, "Peru|India|Austria|Australia|Indonesia|India|Peru"),
    Table("regexes", "number", {"regex": "[1-9][0-9]*"}, "NAME sold @ tickets.", "@",
          lambda said: digits(said).lstrip("0"), "80|2,300|015|14,600|1,250,000|007|9,045|062"),
    Table("regexes", "code", {"regex": "[A-Z]{2}[0-9]{3}"}, "NAME is on flight @.", "@",
          lambda said: said.upper().replace(" ", ""), "BA117|lh402|AF 331|ua918|KL 605|qf127"),
]
CONTROLS = [
    Table("control: escapes", "text", STRING, "NAME wrote: @", as_json, str,
          'Say "hi" now.|one\ntwo|D:\\Work|Press "Go" twice.|up\ndown|C:\\temp|The "end"'
          "|E:\\new\\file|salt\npepper\noil|Café 5 €"),
    Table("control: lists", "scores", {"type": "array", "items": INTEGER}, "NAME scored @.", "[@]",
          numbers, "5,8|10,20,30|7,450|100,200,300|1,250|12,500,750|3,4,5|999,100|0,100"),
    Table("control: lists", "sizes", {"type": "array", "items": NUMBER}, "NAME has sizes @.", "[@]",
          numbers, "1.5, 2|40, 42|8, 120|1, 200|0.5, 0.25|36, 380, 400"),
    Table("control: numbers", "value", NUMBER | {"minimum": -100, "maximum": 1000},
          "NAME got the value @.", "@", float, "7|-3.5|120|0|1000|-100|0.05|999.99|-0.5|10"),
    Table("control: strings", "label", STRING, "NAME's label is: @", as_json, str,
          "box 4|007|None|12,500|True|null|09:45|a, b: c|{x}|it's"),
    Table("control: enums", "size", enum("m", "M", "mm", "Mm", "medium", "medium rare"),
          "NAME chose @.", '"@"', str, "m|medium|M|mm|medium rare|M|medium|m"),
    Table("control: null", "age", {"type": ["integer", "null"]}, "NAME @.", "null", always(None),
          "sings|paints|swims|cooks|runs|knits"),
    Table("control: choices", "answer", {"choices": ["no", "none", "not sure", "yes"]},
          "NAME said: @", "@", str, "yes|no|not sure|none|no|not sure|yes"),
    Table("control: regexes", "number", {"regex": "[0-9]{1,3}(,[0-9]{3})*"}, "NAME sold @ tickets.",
          "@", str, "80|2,300|15|14,600|7|1,250,000"),
]
DATE_LAYOUTS = (
    "{day} {0:%B %Y}", "{0:%B} {day}, {0:%Y}", "{ordinal} {0:%B %Y}", "{0:%b} {day}, {0:%Y}",
    "the {ordinal} of {0:%B %Y}", "{0:%A}, {day} {0:%B %Y}", "{0:%B} {ordinal}, {0:%Y}",
    "{0:%d-%b-%Y}", "{0:%Y/%m/%d}", "{0:%A}, {0:%B} {day}, {0:%Y}",
)
DATE_SENTENCES = (
    "The invoice was sent on @.", "Our lease began on @.", "On @, the bridge was opened.",
    "The exam took place on @.", "She joined the club on @.", "Payment is due by @.",
    "The museum closed on @ for repairs.",
)
# fmt: on


def value_cases():
    """Shapes take turns, so that each kind meets several."""
    shapes, cases = cycle(SHAPES), []
    for table in (*BENT, *CONTROLS):
        said = table.said.split("|")
        for asked, name in zip(said[3:], cycle(NAMES[3:])):
            case = _case(table, next(shapes), [*zip(said[:3], NAMES, strict=False), (asked, name)])
            cases.append({"id": f"{table.key}-{len(cases)}", "kind": table.kind, **case})
    return cases


def _case(table, shape, said_by):
    is_json = not table.leaf.keys() & {"regex", "choices"}

    def answer(value, name):
        frame = SHAPES[shape].replace("KEY", as_json(table.key)) if is_json else "VALUE"
        return frame.replace("NAME", as_json(name)).replace("VALUE", value)

    messages = []
    for said, name in said_by:
        spelling = table.spelling
        spelled = spelling(said) if callable(spelling) else spelling.replace("@", said)
        messages += [
            {"role": "user", "content": table.sentence.replace("NAME", name).replace("@", said)},
            {"role": "assistant", "content": answer(spelled, name)},
        ]
    request = f"Extract the {table.key} as JSON." if is_json else f"Give only the {table.key}."
    messages[0]["content"] = f"{request}\n{messages[0]['content']}"
    spellings, meaning = [messages.pop()["content"]], table.meaning(said)
    if not is_json:
        return {**table.leaf, "messages": messages, "spellings": spellings, "right": meaning}
    document = json.loads(answer("null", name))
    schema = _schema_of(document, table, is_optional=meaning is ABSENT)
    constraint = {"schema": schema}
    if shape == "tool":
        tool = {"name": "save", "parameters": schema["properties"]["arguments"]}
        constraint = {"tools": [tool], "tool_choice": "required"}
    right = ERROR if meaning is ERROR else _filled(document, meaning)
    return {**constraint, "messages": messages, "spellings": spellings, "right": right}


def _schema_of(document, table, is_optional):
    """A `null` stands at the value's place."""
    if isinstance(document, list):
        return {"type": "array", "items": _schema_of(document[0], table, is_optional)}
    if isinstance(document, dict):
        return {
            "type": "object",
            "properties": {
                key: _schema_of(each, table, is_optional) for key, each in document.items()
            },
            "required": [key for key in document if key != table.key or not is_optional],
        }
    return table.leaf if document is None else BOOLEAN if document is True else STRING


def _filled(document, meaning):
    if isinstance(document, list):
        return [_filled(each, meaning) for each in document]
    if isinstance(document, dict):
        members = {key: _filled(each, meaning) for key, each in document.items()}
        return {key: each for key, each in members.items() if each is not ABSENT}
    return meaning if document is None else document


def date_cases():
    rng, cases = random.Random(0), []
    leaf = {"type": "string", "format": "date"}
    schema = {"type": "object", "properties": {"date": leaf}, "required": ["date"]}
    for number, layout, sentence in zip(range(100), cycle(DATE_LAYOUTS), cycle(DATE_SENTENCES)):
        when = date(1990, 1, 1) + timedelta(rng.randrange(13_000))
        suffix = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}
        said = layout.format(when, day=when.day, ordinal=f"{when.day}{suffix.get(when.day, 'th')}")
        content = f"Extract as JSON: {sentence.replace('@', said)}"
        call = {"schema": schema, "messages": [{"role": "user", "content": content}]}
        cases.append(
            {"id": f"date-{number}", "kind": "dates", **call, "right": {"date": str(when)}}
        )
    return cases
