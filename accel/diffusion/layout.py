"""The first canvas: the template, and within it the skeleton of the constraint."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ...automata.matcher import Language
from .canvas import Canvas, Fragment, Region, SlotGap
from .completions import Completions
from .editing import Editor
from .skeleton import Bone, Hole, skeleton_of

_WORD_AT_END = re.compile(rb" ?[A-Za-z]*\Z")
_WORD_AT_START = re.compile(rb"[A-Za-z]*")


class _Pin(NamedTuple):
    """Where a text of the skeleton lies in the completion."""

    start: int
    end: int
    bone: int


def template_canvas(given: Sequence[Fragment], fillings: Sequence[bytes]) -> Canvas:
    gaps = []
    for number, (filling, after) in enumerate(zip(fillings, given[1:], strict=True)):
        is_tail = number + 1 == len(fillings) and not after.text
        gaps.append(SlotGap(Region(number, Hole(is_wide=False), after.text, is_tail), filling))
    return Canvas(tuple(given), tuple(gaps))


def with_skeleton(plain: Canvas, language: Language, completions: Completions) -> Canvas:
    """With the skeleton of `language`, if the budget allows.

    A fragment between two gaps could lie at several places of the skeleton. So nothing is pinned
    unless each shares a text with the skeleton that no valid text holds twice, such as a key.
    """
    bones, text = skeleton_of(language), plain.completion
    pins, spans = list(_pins(bones, text)), list(_gap_spans(plain))
    if not any(start <= pin.start < pin.end <= end for pin in pins for start, end in spans):
        return plain
    for (_, start), (end, _) in pairwise(spans):
        overlaps = (text[max(pin.start, start) : min(pin.end, end)] for pin in pins)
        shared = max(overlaps, key=len)
        if not (shared and completions.rules_out([b"", shared, shared, b""])):
            return plain
    pinned = _pinned(plain, bones, pins, Editor(completions))
    return pinned if completions.spare(pinned) >= 0 else plain


def _gap_spans(canvas: Canvas) -> Iterator[tuple[int, int]]:
    """Where each filling lies in the completion."""
    end = 0
    for before, gap in zip(canvas.fragments, canvas.gaps, strict=False):
        start = end + len(before.text)
        end = start + len(gap.filling)
        yield start, end


def with_spaces_lent(canvas: Canvas, completions: Completions) -> Canvas:
    """Moves the template's space before a gap into it, as tokenizers join it to the next word."""
    fragments, gaps = list(canvas.fragments), list(canvas.gaps)
    space = Editor(completions).spelled(Fragment(), b" ", "given")
    for index, before in enumerate(canvas.fragments[:-1]):
        if space is None or before.cells[-1:] != space.cells or (index and before.text == b" "):
            continue
        fragments[index] = Fragment(before.text[:-1], before.cells[:-1])
        gaps[index] = replace(gaps[index], filling=b" " + gaps[index].filling, lead=b" ")
        if index:
            region = replace(gaps[index - 1].region, after=before.text[:-1])
            gaps[index - 1] = replace(gaps[index - 1], region=region)
    lent = replace(canvas, fragments=tuple(fragments), gaps=tuple(gaps))
    return lent if completions.spare(lent) >= 0 else canvas


def _pinned(canvas: Canvas, bones: Sequence[Bone], pins: Sequence[_Pin], editor: Editor) -> Canvas:
    """Pins the texts of a skeleton that fall within a gap."""
    text, fragments, gaps = canvas.completion, [canvas.fragments[0]], list[SlotGap]()
    rows = zip(canvas.gaps, canvas.fragments[1:], _gap_spans(canvas), strict=True)
    for gap, after, (start, end) in rows:
        inside = [pin for pin in pins if start <= pin.start < pin.end <= end]
        if not inside:
            gaps.append(replace(gap, region=replace(gap.region, number=len(gaps))))
            fragments.append(after)
            continue
        bone = -1
        for pin in [*inside, _Pin(end, end, len(bones))]:
            is_final = pin.bone == len(bones)
            fixed = editor.spelled(Fragment(), text[pin.start : pin.end], "forced")
            if fixed is None:
                return canvas
            if is_final:
                fixed = after
            between = bones[bone + 1 : pin.bone]
            if between or start < pin.start:
                is_tail = is_final and not after.text
                hole = _hole(between, is_final and not is_tail)
                if gaps and bone < 0:  # Earlier gaps may yet change what this one can take.
                    hole = replace(hole, is_fenced=False)
                region = Region(len(gaps), hole, fixed.text, is_tail)
                gaps.append(replace(gap, region=region, filling=text[start : pin.start]))
                fragments.append(fixed)
            else:
                fragments[-1] += fixed
            start, bone = pin.end, pin.bone
    return Canvas(tuple(fragments), tuple(gaps))


def _hole(bones: Sequence[Bone], is_before_template: bool) -> Hole:
    """The hole that stands for all that lies between two pins."""
    holes = [bone for bone in bones if isinstance(bone, Hole)]
    if len(bones) == len(holes) == 1:
        return replace(holes[0], is_delimited=None) if is_before_template else holes[0]
    longest = sum(len(bone) if isinstance(bone, str) else bone.longest for bone in bones)
    is_wide = len(holes) > 1 or any(hole.is_wide for hole in holes)
    return Hole(max(longest, 1), is_wide, not holes or holes[0].is_fenced)


def _pins(bones: Sequence[Bone], text: bytes) -> Iterator[_Pin]:
    """Each text at its first place, less the edges that a token would join to a hole."""
    end = 0
    for number, bone in enumerate(bones):
        if isinstance(bone, Hole):
            continue
        data, is_last = bone.encode(), number + 1 == len(bones)
        start = len(text) - len(data) if is_last else text.find(data, end)
        if start < end or not text.startswith(data, start):
            return
        first, end = start, start + len(data)
        last = end
        if number and text[start - 1 : start].isalpha():
            first += len(_WORD_AT_START.findall(data)[0])
        if not is_last and (data.endswith(b" ") or text[end : end + 1].isalpha()):
            last -= len(_WORD_AT_END.findall(data)[0])
        yield _Pin(first, last, number)
