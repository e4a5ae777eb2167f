import numpy as np

from gramrail import Grammar, Matcher
from gramrail.accel import apply_mask
from gramrail.accel.runners.cached_text import Context
from gramrail.sampler.budget.sequence import TokenSequence
from gramrail.sampler.decoding.loop import Decoding
from gramrail.sampler.options import Options
from gramrail.sampler.sampling import Sampler
from toy_models import fond_of


class Trap:
    """A matcher whose masks lead into "xxx", after which nothing is allowed."""

    def __init__(self, vocab):
        self.matcher = Matcher(Grammar.from_regex("a(xxx!|b|c)"), vocab)

    def __getattr__(self, name):
        return getattr(self.matcher, name)

    def fill_mask(self, row):
        self.matcher.fill_mask(row)
        if self.matcher.next_bytes() == b"!":
            row[:] = 0

    def advance_bytes(self, data):
        return self.matcher.advance_bytes(data.partition(b"!")[0])


def test_a_dead_end_is_undone_before_any_of_it_is_streamed():
    model = fond_of("x", "c")
    encoder = model.encoder
    transcript = TokenSequence(Trap(model.vocabulary), encoder, [5], budget=50, plan=b"ab")
    chooser = Sampler(Options(), np.random.default_rng(0), apply_mask)
    decoding = Decoding(transcript, Context(model.hf_model), chooser, encoder, fast_forward=False)
    assert list(decoding.run()) == ["a", "c"]
    assert (decoding.stats.dead_ends, decoding.finish_reason) == (1, "stop")
    assert encoder.bytes_of(model.hf_model.inputs[-2][1:]) == b"axx"
