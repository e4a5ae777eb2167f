import numpy as np
import pytest
import torch

from gramrail import GramrailError
from gramrail.accel import apply_mask


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("width", [1, 31, 64, 70, 96, 130])
def test_only_forbidden_logits_change(dtype, width):
    rng = np.random.default_rng(width)
    bitmask = rng.integers(-(2**31), 2**31, size=(3, 3), dtype=np.int32)
    logits = torch.tensor(rng.normal(size=(3, width))).to(dtype)
    expected = logits.clone()
    for row in range(3):
        for token in range(width):
            if token >= 96 or not int(bitmask[row, token // 32]) >> token % 32 & 1:
                expected[row, token] = -torch.inf
    apply_mask(logits, bitmask)
    assert torch.equal(logits, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("indices", [None, [], [3, 0, 3], np.array([1]), torch.tensor([2, 1])])
@pytest.mark.parametrize(("width", "step"), [(45, 1), (64, 1), (200, 1), (45, 2)])
def test_a_view_is_masked_at_its_indices_and_nothing_around_it(dtype, indices, width, step):
    words = np.random.default_rng(0).integers(-(2**31), 2**31, size=(4, 6), dtype=np.int32)[:, ::2]
    table = torch.randn(4, 2, width * step + 40).to(dtype)
    expected, view = table.clone(), np.s_[:, 1, 3 : 3 + width * step : step]
    allowed = np.unpackbits(words.copy().view(np.uint8), axis=1, bitorder="little")
    forbidden = torch.from_numpy(np.pad(allowed, [(0, 0), (0, width)])[:, :width] == 0)
    for row in range(4) if indices is None else indices:
        expected[view][row, forbidden[row]] = -torch.inf
    apply_mask(table[view], words, indices)
    assert torch.equal(table, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("share", [0, 0.5, 0.96, 0.999, 1])
@pytest.mark.parametrize("width", [2048, 4000, 4200, 6000])
def test_long_rows_are_masked_at_any_density(dtype, share, width):
    allowed = np.random.default_rng(0).random((2, 4160)) < share
    logits = torch.randn(2, width).to(dtype)
    forbidden = torch.from_numpy(~np.pad(allowed, [(0, 0), (0, width)])[:, :width])
    expected = logits.masked_fill(forbidden, -torch.inf)
    apply_mask(logits, np.packbits(allowed, axis=1, bitorder="little").view(np.int32))
    assert torch.equal(logits, expected)


def test_a_read_only_mask_and_an_empty_one_are_taken():
    logits = torch.zeros(2, 3)
    apply_mask(logits, np.broadcast_to(np.int32(0b101), (2, 1)))
    assert logits.tolist() == [[0, -torch.inf, 0]] * 2
    apply_mask(logits, np.zeros((2, 0), np.int32))
    assert logits.isneginf().all()


def test_gradients_stop_at_forbidden_logits():
    weights = torch.ones(3, requires_grad=True)
    logits = 2 * weights
    apply_mask(logits, np.array([0b101], np.int32))
    logits.sum().backward()
    assert weights.grad.tolist() == [2, 0, 2]


@pytest.mark.parametrize("indices", [[2], [-1], [0.0], [True], [[0]], 0, torch.tensor([True])])
def test_indices_outside_either_table_are_refused_before_any_write(indices):
    logits = torch.zeros(3, 8)
    with pytest.raises(GramrailError, match="indices"):
        apply_mask(logits, np.zeros((2, 1), np.int32), indices)
    assert not logits.any()


def test_a_strided_row_is_masked_in_place_by_a_tensor():
    table = torch.zeros(4, 2)
    apply_mask(table[:, 1], torch.tensor([0b0101], dtype=torch.int32))
    assert table.tolist() == [[0, 0], [0, -torch.inf], [0, 0], [0, -torch.inf]]


@pytest.mark.parametrize(
    ("logits", "bitmask", "message"),
    [
        (torch.zeros(2, 8), np.zeros((3, 1), np.int32), "one row for each"),
        (torch.zeros(1, 1, 8), np.zeros((1, 1, 1), np.int32), "one row for each"),
        (torch.zeros(8), np.zeros(1, np.int64), "int32"),
        (torch.zeros(8, dtype=torch.int64), np.zeros(1, np.int32), "floats"),
        (np.zeros(8), np.zeros(1, np.int32), "torch tensor"),
        (torch.zeros(8), torch.zeros(1), "int32"),
        (torch.zeros(8).expand(2, 8), np.zeros((2, 1), np.int32), "expanded view"),
    ],
)
def test_mismatched_arguments_are_named(logits, bitmask, message):
    with pytest.raises(GramrailError, match=message):
        apply_mask(logits, bitmask)
