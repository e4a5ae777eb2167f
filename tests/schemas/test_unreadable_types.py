import collections
import enum
from decimal import Decimal
from typing import Annotated, Literal

import pydantic as p
import pytest
from pydantic.json_schema import SkipJsonSchema

from gramrail import GrammarError
from gramrail.calls.constraints import resolve_constraint
from gramrail.chat.tools import Tool


class Size(enum.Enum):
    SMALL = 1


class Corner(enum.Enum):
    TOP = (0, 1)


class Spot(p.BaseModel):
    x: int


class Fixed(p.BaseModel, frozen=True):
    xs: tuple[int, ...]


@pytest.mark.parametrize(
    ("python_type", "cause"),
    [
        (dict[Literal[1, 2], bool], '"1" is not read as 1'),
        (dict[Size, bool], '"1" is not read as <Size.SMALL'),
        (dict[tuple[int, int], bool], "never read as tuple"),
        (list[dict[frozenset[int], bool] | None], "never read as frozenset"),
        (collections.defaultdict[Fixed, int], "never read as Fixed"),
        (set[list[int]], "cannot hold list"),
        (frozenset[tuple[Spot]], "cannot hold Spot"),
        (Corner, r"\[0, 1\] is not read as <Corner.TOP"),
        (Literal[Size.SMALL], "1 is not read as <Size.SMALL"),
        (Literal[b"a"], "is not read as b'a'"),
        (Literal[Decimal("1.5")], "is not read as Decimal"),
        (type[int], "no JSON value stands for a class"),
    ],
)
def test_the_field_and_the_cause_are_named(python_type, cause):
    inner = p.create_model("Inner", part=(python_type, ...))
    with pytest.raises(GrammarError, match=f"^Outer.inner.part: .*{cause}"):
        resolve_constraint(schema=p.create_model("Outer", inner=(inner, ...)))

    def act(part: python_type): ...

    with pytest.raises(GrammarError, match=f"^act.part: .*{cause}"):
        Tool(act)


Split = Annotated[tuple[int, int], p.BeforeValidator(lambda text: text.split(","))]


@pytest.mark.parametrize(
    ("python_type", "text", "expected"),
    [
        (dict[Split, bool], '{"1,2": true}', {(1, 2): True}),
        (dict[int | None, bool], '{"1": true}', {1: True}),
        (dict[Literal["a", None], bool], '{"a": true}', {"a": True}),
        (set[Fixed], '[{"xs": [1]}]', {Fixed(xs=(1,))}),
        (int | SkipJsonSchema[type[int]], "1", 1),
        (Size, "1", Size.SMALL),
    ],
)
def test_what_can_be_read_is_not_refused(python_type, text, expected):
    constraint = resolve_constraint(schema=python_type)
    assert constraint.grammar.accepts(text) and constraint.parse(text) == expected
