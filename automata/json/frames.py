"""Kernel steps for arrays and objects. Every frame that they keep can still be finished."""

from __future__ import annotations

from ..jit import Words, inner
from . import layout as at
from .heap import (
    allocate,
    derived_shape,
    duplicate,
    is_written,
    mark,
    mark_cell,
    may_be_known,
    new_marks,
    remember_string,
    request,
)


@inner
def name_count(table: Words, shape: int) -> int:
    return int(table[table[shape + at.NAMES]])


@inner
def slot_is_open(heap: Words, table: Words, frame: int, slot: int) -> bool:
    """Whether the next member may take this slot."""
    shape, count, seen = heap[frame + at.SHAPE], heap[frame + at.COUNT], heap[frame + at.SEEN]
    moves = table[shape + at.SLOT_MOVES] + slot
    if table[moves] == table[moves + 1]:
        return False
    missing, due = heap[frame + at.MISSING], table[table[shape + at.SLOT_REQUIRED] + slot]
    if missing > due if due else count + missing >= table[shape + at.MOST]:
        return False
    if table[shape + at.SLOT_ORDER]:
        order = table[shape + at.SLOT_ORDER] + slot * at.ORDER_SIZE
        in_turn = table[order + at.LAST_REQUIRED_RANK] < seen <= table[order + at.RANK]
        return bool(in_turn and count + table[order + at.MEMBERS_LEFT] >= table[shape + at.LEAST])
    if not seen or slot >= name_count(table, shape):
        return True
    return not heap[seen + (slot >> 5)] >> (slot & 31) & 1


@inner
def any_slot_is_open(heap: Words, table: Words, frame: int, first: int, end: int) -> bool:
    slot = end - 1
    while slot >= first and not slot_is_open(heap, table, frame, slot):
        slot -= 1
    return slot >= first


@inner
def _mark_seen(heap: Words, table: Words, frame: int, slot: int) -> int:
    """A frame's SEEN field once it has taken a slot."""
    shape, seen = heap[frame + at.SHAPE], heap[frame + at.SEEN]
    names = name_count(table, shape)
    if table[shape + at.SLOT_ORDER]:
        rank = table[table[shape + at.SLOT_ORDER] + slot * at.ORDER_SIZE + at.RANK]
        return int(min(rank + 1, names))
    if slot >= names:
        return int(seen)
    words = (names + 31) >> 5
    marked = allocate(heap, words)
    for word in range(words):
        heap[marked + word] = heap[seen + word] if seen else 0
    heap[marked + (slot >> 5)] |= 1 << (slot & 31)
    return marked


@inner
def take_slot(heap: Words, table: Words, frame: int, slot: int, tight: bool, frames: int) -> int:
    """Add to `frames` a frame for each way to fill a slot, if it is open."""
    if not slot_is_open(heap, table, frame, slot):
        return frames
    shape = heap[frame + at.SHAPE]
    seen = _mark_seen(heap, table, frame, slot)
    moves = table[shape + at.SLOT_MOVES] + slot
    for move in range(table[moves], table[moves + 1], at.MOVE_SIZE):
        taken = duplicate(heap, frame, at.FRAME_SIZE)
        heap[taken + at.LINK] = frames
        heap[taken + at.COUNT] += 1
        heap[taken + at.MISSING] -= table[table[shape + at.SLOT_REQUIRED] + slot] != 0
        heap[taken + at.SEEN] = seen
        heap[taken + at.MOVE] = move
        heap[taken + at.IS_TIGHT] = tight
        heap[taken + at.DERIVED] = 0
        frames = taken
    return frames


@inner
def _enter_shape(heap: Words, table: Words, frame: int, shape: int) -> None:
    heap[frame + at.SHAPE] = shape
    heap[frame + at.COUNT] = heap[frame + at.SEEN] = 0
    heap[frame + at.MISSING] = table[shape + at.REQUIRED_COUNT]


@inner
def awaited_node(heap: Words, table: Words, marks: int, frame: int) -> int:
    """The node of a frame's next value; 0 if it is marked already, or unbuilt."""
    node = table[heap[frame + at.MOVE] + at.MOVE_VALUE]
    if node == at.UNBUILT and not heap[at.REQUEST]:
        request(heap, at.BUILD_VALUES, frame, 0, 0)
    return int(node) if node != at.UNBUILT and mark(heap, marks, node) else 0


@inner
def open_container(heap: Words, table: Words, cursor: int, container: int) -> bool:
    frames = 0
    outer = heap[cursor + at.FRAMES]
    marks = new_marks(heap, outer)
    while outer:
        node = awaited_node(heap, table, marks, outer)
        if node:
            shapes = table[node + (at.NODE_ARRAYS if container == at.ARRAY else at.NODE_OBJECTS)]
            for place in range(shapes + 1, shapes + 1 + table[shapes]):
                frame = allocate(heap, at.FRAME_SIZE)
                heap[frame + at.LINK] = frames
                heap[frame + at.OWNER] = node
                heap[frame + at.MOVE] = heap[frame + at.IS_TIGHT] = heap[frame + at.DERIVED] = 0
                _enter_shape(heap, table, frame, table[place])
                frames = frame
        outer = heap[outer + at.LINK]
    if not frames:
        return False
    heap[cursor + at.PARENT] = duplicate(heap, cursor, at.CURSOR_SIZE)
    heap[cursor + at.MODE] = at.BEFORE_FIRST_ITEM if container == at.ARRAY else at.BEFORE_FIRST_KEY
    heap[cursor + at.CONTAINER] = container
    heap[cursor + at.FRAMES] = frames
    heap[cursor + at.WRITTEN] = 0
    heap[cursor + at.MEMBER_START] = heap[cursor + at.POSITION]
    return True


@inner
def add_outcome(heap: Words, outcomes: int, node: int, tight: bool) -> int:
    outcome = allocate(heap, at.OUTCOME_SIZE)
    heap[outcome + at.LINK] = outcomes
    heap[outcome + at.OWNER] = node
    heap[outcome + at.OUTCOME_IS_TIGHT] = tight
    return outcome


@inner
def _is_listed(heap: Words, marks: int, frames: int, frame: int) -> bool:
    """Whether `frames` has one with the same future. Merging these keeps the list short."""
    code = 0
    for field in range(at.OWNER, at.SEEN + 1):
        code = code * 8191 + heap[frame + field]
    if mark(heap, marks, code & 0x3FFF_FFFF | 1 << 30):
        return False
    while frames:
        field = at.OWNER
        while field <= at.SEEN and heap[frames + field] == heap[frame + field]:
            field += 1
        if field > at.SEEN and not heap[frames + at.IS_TIGHT] and not heap[frame + at.IS_TIGHT]:
            return True
        frames = heap[frames + at.LINK]
    return False


@inner
def _next_shape(heap: Words, table: Words, frame: int) -> int:
    shape, seen = heap[frame + at.SHAPE], heap[frame + at.SEEN]
    variant = int(table[heap[frame + at.MOVE] + at.MOVE_NEXT])
    if variant == at.SAME_SHAPE or not table[shape + at.HANDS_ON_NAMES]:
        return variant
    while variant:
        word = (name_count(table, shape) + 31) >> 5
        while word and table[variant + at.VARIANT_SEEN + word - 1] == (
            seen and heap[seen + word - 1]
        ):
            word -= 1
        if not word:
            return int(table[variant + at.VARIANT_SHAPE])
        variant = int(table[variant + at.OLDER_VARIANT])
    return at.UNBUILT


@inner
def _after_member(heap: Words, table: Words, cursor: int, frame: int, tight: bool) -> int:
    """A frame once its value has ended, or 0."""
    shape = heap[frame + at.SHAPE]
    distinct = table[shape + at.DISTINCT] if shape else at.REPEATS_ALLOWED
    if distinct == at.REMEMBER_STRINGS and is_written(heap, cursor):
        return 0
    following = _next_shape(heap, table, frame)
    if following == at.UNBUILT:
        request(heap, at.BUILD_SHAPE, frame, 0, 0)
        return 0
    after = duplicate(heap, frame, at.FRAME_SIZE)
    if following != at.SAME_SHAPE:
        _enter_shape(heap, table, after, following)
    if heap[frame + at.DERIVED]:
        heap[after + at.SHAPE] = heap[frame + at.DERIVED]
    heap[after + at.IS_TIGHT] = distinct == at.DERIVE_SHAPES or (
        tight and distinct == at.REMEMBER_STRINGS
    )
    if distinct == at.COMPARE_MEMBERS and (
        heap[cursor + at.MODE] != at.IN_STRING
        or (
            heap[cursor + at.CHARS] != at.NOT_KEPT
            and may_be_known(heap, table, heap[cursor + at.HASH])
        )
    ):
        heap[after + at.IS_TIGHT] = at.MAY_BE_KNOWN
    return after


@inner
def compare_member(heap: Words, cursor: int) -> bool:
    """Before a comma or a bracket, enter the shapes that depend on the last member's value."""
    frame = heap[cursor + at.FRAMES]
    while frame and heap[frame + at.IS_TIGHT] != at.MAY_BE_KNOWN:
        frame = heap[frame + at.LINK]
    if frame:
        frame, heap[cursor + at.FRAMES] = heap[cursor + at.FRAMES], 0
    while frame:
        copy = duplicate(heap, frame, at.FRAME_SIZE)
        if heap[frame + at.IS_TIGHT] == at.MAY_BE_KNOWN:
            heap[copy + at.SHAPE] = derived_shape(heap, cursor, heap[frame + at.MOVE])
            heap[copy + at.IS_TIGHT] = False
        heap[copy + at.LINK], heap[cursor + at.FRAMES] = heap[cursor + at.FRAMES], copy
        frame = heap[frame + at.LINK]
    return not heap[at.REQUEST]


@inner
def _outcome_code(heap: Words, outcome: int) -> int:
    """Its node, negated if it is tight."""
    node = int(heap[outcome + at.OWNER])
    return -node if heap[outcome + at.OUTCOME_IS_TIGHT] else node


@inner
def _is_among(heap: Words, outcomes: int, marks: int, code: int) -> bool:
    if marks:
        return bool(heap[mark_cell(heap, marks, code)])
    return _outcome_code(heap, outcomes) == code


@inner
def finish_value(heap: Words, table: Words, cursor: int, outcomes: int) -> bool:
    """Keep the frames that await one of these nodes."""
    if not outcomes:
        return False
    met = new_marks(heap, outcomes)
    outcome = outcomes
    while outcome:
        mark(heap, met, _outcome_code(heap, outcome))
        outcome = heap[outcome + at.LINK]
    frames = 0
    frame = heap[cursor + at.FRAMES]
    kept = new_marks(heap, frame)
    while frame:
        node = table[heap[frame + at.MOVE] + at.MOVE_VALUE]
        tight = _is_among(heap, outcomes, met, -node)
        satisfied = tight or _is_among(heap, outcomes, met, node)
        after = _after_member(heap, table, cursor, frame, tight) if satisfied else 0
        if after and not _is_listed(heap, kept, frames, after):
            heap[after + at.LINK] = frames
            frames = after
        frame = heap[frame + at.LINK]
    heap[cursor + at.FRAMES] = frames
    heap[cursor + at.MODE] = at.AFTER_VALUE
    heap[cursor + at.PENDING] = 0
    return frames != 0


@inner
def close_container(heap: Words, table: Words, cursor: int) -> int:
    """Step out to the enclosing container, and return the outcomes of this one."""
    outcomes = 0
    frame = heap[cursor + at.FRAMES]
    while frame:
        shape = heap[frame + at.SHAPE]
        enough = heap[frame + at.COUNT] >= table[shape + at.LEAST] and not heap[frame + at.MISSING]
        if enough and table[shape + at.MAY_END]:
            outcomes = add_outcome(heap, outcomes, heap[frame + at.OWNER], True)
        frame = heap[frame + at.LINK]
    parent = heap[cursor + at.PARENT]
    for field in range(at.CONTAINER, at.MEMBER_START + 1):
        heap[cursor + field] = heap[parent + field]
    heap[cursor + at.CHARS] = at.NOT_KEPT
    return outcomes


@inner
def begin_item(heap: Words, table: Words, cursor: int) -> bool:
    frames = 0
    frame = heap[cursor + at.FRAMES]
    while frame:
        ready = frame
        if heap[frame + at.IS_TIGHT]:
            shape = derived_shape(heap, cursor, heap[frame + at.MOVE])
            if not shape:
                return False
            ready = duplicate(heap, frame, at.FRAME_SIZE)
            heap[ready + at.SHAPE] = shape
        frames = take_slot(heap, table, ready, 0, False, frames)
        frame = heap[frame + at.LINK]
    heap[cursor + at.FRAMES] = frames
    heap[cursor + at.MODE] = at.BEFORE_VALUE
    return frames != 0


@inner
def read_comma(heap: Words, table: Words, cursor: int) -> bool:
    if heap[cursor + at.CONTAINER] == at.ARRAY:
        remember_string(heap, cursor)
        found = begin_item(heap, table, cursor)
    else:
        # Frames with no slot left stay listed, but they start no thread for the key.
        found = False
        frame = heap[cursor + at.FRAMES]
        while frame and not found:
            shape = heap[frame + at.SHAPE]
            slots = name_count(table, shape) + table[table[shape + at.KEY_CLASSES]]
            found = any_slot_is_open(heap, table, frame, 0, slots)
            frame = heap[frame + at.LINK]
        heap[cursor + at.MODE] = at.BEFORE_KEY
    heap[cursor + at.MEMBER_START] = heap[cursor + at.POSITION]
    return found


@inner
def read_colon(heap: Words, table: Words, cursor: int) -> bool:
    remember_string(heap, cursor)
    heap[cursor + at.MODE] = at.BEFORE_VALUE
    frames = 0
    frame = heap[cursor + at.FRAMES]
    while frame:
        copy = duplicate(heap, frame, at.FRAME_SIZE)
        if heap[frame + at.IS_TIGHT]:
            heap[copy + at.DERIVED] = derived_shape(heap, cursor, heap[frame + at.MOVE])
        heap[copy + at.LINK] = frames
        frames = copy
        frame = heap[frame + at.LINK]
    heap[cursor + at.FRAMES] = frames
    return True
