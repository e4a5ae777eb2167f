"""Small schemas and values that collide often."""

from hypothesis import strategies as st

DRAFTS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft6": "http://json-schema.org/draft-06/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}
KEYS = st.sampled_from(["a", "b", "ab"])
SCALARS = st.sampled_from([None, True, 0, 1, 2, 1.5, "", "a", "bb", "é😀"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
FIXED_VALUES = [
    *(None, True, 0, 1, 2, 1.5, "", "a", "bb", [], [1], ["a"], [1, 1], [1, "a"], ["a", 1, None]),
    *({}, {"a": 1}, {"b": "a"}, {"ab": 2}, {"a": "a", "b": 1}, {"a": 0, "b": 1, "ab": None}),
]


_BOUNDS = [
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
    *("minProperties", "maxProperties", "minContains", "maxContains"),
]


_LOGIC = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "enum"]
_THEMES = {
    "array": [
        *("prefixItems", "items", "contains", "uniqueItems", "unevaluatedItems"),
        *("minItems", "maxItems", "minContains", "maxContains", "$ref"),
    ],
    "object": [
        *("properties", "required", "patternProperties", "additionalProperties", "propertyNames"),
        *("minProperties", "maxProperties", "dependentSchemas", "unevaluatedProperties", "$ref"),
    ],
}


def random_schema(random, depth, refs=True, theme=None):
    """A small schema that mixes the keywords of every draft."""
    if depth == 0:
        return random.choice(
            [
                *({}, {"not": {}}, {"type": "integer"}, {"type": "string"}, {"enum": [1]}),
                *({"enum": ["a", "b", 1]}, {"type": "string", "maxLength": 1}),
                {"type": "string", "pattern": "^[ab]{1,2}$"},
            ]
        )

    def inner():
        return random_schema(random, random.randrange(depth), refs, theme)

    def several():
        return [inner() for _ in range(random.randint(1, 3))]

    def named(*names):
        return {name: inner() for name in random.sample(names, random.randint(1, 2))}

    makers = {
        "type": lambda: random.choice(["object", "array", ["integer", "string"], "number"]),
        "const": lambda: random.choice(FIXED_VALUES),
        "enum": lambda: random.sample(FIXED_VALUES, 4),
        "required": lambda: random.sample(["a", "b"], random.randint(1, 2)),
        "properties": lambda: named("a", "b", "ab"),
        "patternProperties": lambda: named("^a", "b$", "^[abc]$"),
        "dependentRequired": lambda: {"a": ["b"]},
        "uniqueItems": lambda: True,
        "pattern": lambda: random.choice(["^a", "^[ab]{1,2}$", "b", "^(é|😀)+$"]),
        **dict.fromkeys(["dependencies", "dependentSchemas"], lambda: named("a", "b")),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several),
        **dict.fromkeys(["not", "if", "then", "else", "items", "contains"], inner),
        **dict.fromkeys(["additionalProperties", "propertyNames"], inner),
        **dict.fromkeys(["unevaluatedProperties", "unevaluatedItems"], inner),
        **dict.fromkeys(_BOUNDS, lambda: random.randint(0, 3)),
        "multipleOf": lambda: random.choice([2, 0.5]),
        **({"$ref": lambda: "#/definitions/shared"} if refs else {}),
    }
    names = sorted(makers)
    if theme and random.random() < 0.8:
        names = [name for name in (*_THEMES[theme], *_THEMES[theme], *_LOGIC) if name in makers]
    return {name: makers[name]() for name in random.sample(names, random.randint(1, 5))}


def random_document_schema(random):
    """A 2020-12 schema, most often of a container, that may refer to itself."""
    shared = random_schema(random, 2, refs=False)
    if random.random() < 0.3:
        itself = {"$ref": "#/definitions/shared"}
        shared |= random.choice([{"items": itself}, {"properties": {"a": itself}}])
    theme = random.choice([None, "object", "array"])
    kind = {"type": theme} if theme else {}
    header = {"$schema": DRAFTS["draft2020-12"], "definitions": {"shared": shared}}
    return {**header, **random_schema(random, 3, theme=theme), **kind}
