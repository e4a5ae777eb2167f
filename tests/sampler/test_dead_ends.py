from dataclasses import replace

import pytest

from gramrail import Generator, Grammar, Matcher
from gramrail.streams import Stream
from toy_models import fond_of


class Trap:
    """A matcher whose masks lead into "xxx", after which nothing is allowed."""

    def __init__(self, vocab):
        self.matcher = Matcher(Grammar.from_regex("a(xxx!|b|c)"), vocab)

    def __getattr__(self, name):
        return getattr(self.matcher, name)

    def fork(self):
        twin = Trap.__new__(Trap)
        twin.matcher = self.matcher.fork()
        return twin

    def fill_mask(self, row):
        self.matcher.fill_mask(row)
        if self.matcher.next_bytes() == b"!":
            row[:] = 0

    def advance_bytes(self, data):
        return self.matcher.advance_bytes(data.partition(b"!")[0])


@pytest.mark.parametrize("is_streamed", [True, False])
def test_a_dead_end_is_undone_before_any_of_it_is_streamed(is_streamed):
    model = fond_of("x", "c")
    generator = Generator(model, sampler="mask", regex="ab", chat=False, fast_forward=False)
    options, answering = generator._options({}), generator._answering
    start = replace(
        answering.prepare("!", options), state=Trap(model.vocabulary), is_streamed=is_streamed
    )
    stream = Stream(*generator._serving.stream(options, answering.task_for(start, options)))
    assert list(stream) == (["a", "c"] if is_streamed else ["ac"])
    assert (stream.result.stats.dead_ends, stream.result.finish_reason) == (1, "stop")
    assert model.encoder.bytes_of(model.hf_model.inputs[-2][1:]) == b"axx"
