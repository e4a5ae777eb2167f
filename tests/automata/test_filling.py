import itertools
import threading

import numpy as np
import pytest

from gramrail import Grammar, GrammarError, Matcher, fill_masks
from gramrail.automata import byte_vocabulary, filling


class Meeting:
    """A matcher that finishes only when another thread is filling too."""

    def __init__(self, barrier, fails_in_helper=False):
        self.barrier, self.fails_in_helper = barrier, fails_in_helper

    def fill_mask(self, row):
        self.barrier.wait(timeout=20)
        if self.fails_in_helper and threading.current_thread() is not threading.main_thread():
            raise GrammarError("failed in a helper")
        row[:] = 1


class Witness:
    def fill_mask(self, row):
        row[:] = threading.current_thread() is threading.main_thread()


@pytest.mark.parametrize("threads", [None, 1, 4])
def test_a_mixed_batch_equals_its_rows_filled_alone(threads):
    vocab, matchers = byte_vocabulary(), []
    for grammar, text in [
        (Grammar.from_json_schema({}), b'{"a": [1, true]}'),
        (Grammar.from_regex("[a-c]+x[0-9]"), b"abx1"),
        (Grammar.from_lark('start: "(" start* ")"'), b"(()())"),
    ]:
        for end in range(len(text) + 1):
            matchers.append(Matcher(grammar, vocab))
            matchers[-1].advance_bytes(text[:end])
    matchers += matchers[:3]
    found, expected = np.full((2, len(matchers) + 1, vocab.mask_words), 7, np.int32)
    fill_masks(matchers, found, threads)
    for matcher, row in zip(matchers, expected, strict=False):
        matcher.fill_mask(row)
    assert np.array_equal(found, expected)


def test_slow_masks_are_shared_out_and_quick_ones_are_not(monkeypatch):
    monkeypatch.setattr(filling, "_core_count", lambda: 2)
    monkeypatch.setattr(filling, "thread_time", itertools.count().__next__)
    barrier, bitmask = threading.Barrier(2), np.zeros((4, 1), np.int32)
    fill_masks([Witness(), Witness(), Meeting(barrier), Meeting(barrier)], bitmask)
    assert bitmask.all()
    monkeypatch.setattr(filling, "thread_time", lambda: 0)
    monkeypatch.delattr(filling, "_share_out")
    fill_masks([Witness() for _ in bitmask], bitmask)


def test_an_error_on_another_thread_reaches_the_caller():
    barrier = threading.Barrier(2)
    with pytest.raises(GrammarError, match="failed in a helper"):
        fill_masks([Meeting(barrier, True), Meeting(barrier, True)], np.zeros((2, 1), np.int32), 2)


@pytest.mark.parametrize("threads", [0, 1.5, True])
def test_a_bad_thread_count_is_named(threads):
    with pytest.raises(GrammarError, match="threads"):
        fill_masks([], np.zeros((0, 1), np.int32), threads)
