"""Draws on the host and on a device, against the float64 distribution with a full sort."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gramrail.accel.device_drawing import draw_on_device
from gramrail.accel.drawing import draw_tokens
from gramrail.sampler.options import Options
from gramrail.sampler.queries import Draw

WIDTH = 3000
OPTIONS = st.builds(
    Options,
    temperature=st.sampled_from([0, 0.3, 1, 5]),
    top_k=st.sampled_from([None, None, 1, 40, 5000]),
    top_p=st.sampled_from([None, 0, 0.5, 0.95]),
    min_p=st.sampled_from([None, None, 0.05]),
    top_h=st.sampled_from([None, None, 0.4]),
)


def share_of(token, logits, allowed, options):
    """The stretch of [0, 1) that stands for `token`."""
    ids = np.flatnonzero(allowed)
    scores = logits.numpy().astype(float)[ids]
    if options.temperature == 0:
        return (0, 1) if token == ids[scores.argmax()] else (1, 0)
    weights = np.exp((scores - scores.max()) / options.temperature)
    order = np.argsort(-weights, kind="stable")[: options.top_k]
    if options.top_p is not None:
        mass = weights[order].cumsum()
        order = order[: np.searchsorted(mass, options.top_p * mass[-1]) + 1]
    order = order[weights[order] >= (options.min_p or 0)]
    if options.top_h:
        mass = weights[order].cumsum()
        entropies = np.log(mass) - (weights[order] * np.log(weights[order])).cumsum() / mass
        order = order[: max((entropies <= options.top_h * entropies[-1]).sum(), 1)]
    if not options.top_k and options.top_p is None and not options.top_h:
        order = np.sort(order)
    mass, (place,) = (
        weights[order].cumsum() / weights[order].sum(),
        np.flatnonzero(ids[order] == token),
    )
    return mass[place - 1] if place else 0, mass[place]


@pytest.mark.parametrize("draw_all", [draw_tokens, draw_on_device])
@settings(max_examples=60)
@given(st.lists(OPTIONS, min_size=1, max_size=5), st.integers(0, 99))
def test_each_row_gets_the_token_whose_share_covers_its_point(draw_all, options, seed):
    rng = np.random.default_rng(seed)
    rows = torch.from_numpy(rng.normal(0, rng.choice([0.1, 3]), (len(options), WIDTH)).astype("f"))
    allowed = rng.random((len(options), WIDTH - 24)) < rng.choice([0.002, 0.9])
    allowed[:, 7] = True
    masks = np.packbits(allowed, axis=1, bitorder="little").view(np.int32)
    draws, before = list(map(Draw, masks, options, rng.random(len(options)))), rows.clone()
    for token, row, bits, draw in zip(draw_all([*rows], draws), rows, allowed, draws, strict=True):
        low, high = share_of(token, row, bits, draw.options)
        assert low - 1e-3 <= draw.point <= high + 1e-3
    assert torch.equal(rows, before)


@pytest.mark.parametrize("draw_all", [draw_tokens, draw_on_device])
@pytest.mark.parametrize("options", [{}, {"temperature": 1}, {"temperature": 1, "top_p": 0.5}])
def test_only_the_rows_with_no_finite_best_are_left_undrawn(draw_all, options):
    inf, nan = torch.inf, torch.nan
    rows = torch.tensor([[9, -inf, -inf, 9], [0, 1, nan, 0], [nan, -99, 0, inf]])
    draws = [Draw(np.array([0b0110], np.int32), Options(**options), 0.5)] * 3
    assert draw_all([*rows], draws) == [None, None, 2]
