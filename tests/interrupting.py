"""Raises KeyboardInterrupt at each line that some work runs."""

import sys
from collections import Counter
from contextlib import suppress
from functools import cache
from itertools import count
from linecache import getline


@cache
def can_be_interrupted(file, line):
    """Python takes no signal between the end of a `with` block and the release of its lock."""
    return not getline(file, line).lstrip().startswith("with ")


def traced(work, modules, on_line):
    files = {module.__file__ for module in modules}

    def in_function(frame, event, _):
        place = (frame.f_code.co_filename, frame.f_lineno)
        if event == "line" and can_be_interrupted(*place):
            on_line(place)
        return in_function

    previous = sys.gettrace()
    sys.settrace(lambda frame, *_: in_function if frame.f_code.co_filename in files else None)
    try:
        work()
    finally:
        sys.settrace(previous)


def interrupted(fresh, modules):
    """For each line of `modules` that fresh work runs, such work after an interrupt there."""
    visits = Counter()
    traced(fresh(), modules, lambda place: visits.update([place]))
    assert len(visits) > 20
    for target, times in visits.items():
        work, seen = fresh(), count(1)

        def on_line(place, target=target, seen=seen, middle=(times + 1) // 2):
            if place == target and next(seen) == middle:
                raise KeyboardInterrupt

        with suppress(KeyboardInterrupt):
            traced(work, modules, on_line)
        yield target, work
