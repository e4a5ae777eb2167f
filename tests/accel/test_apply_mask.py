import numpy as np
import pytest
import torch

from gramrail import GramrailError
from gramrail.accel import apply_mask


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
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
    ],
)
def test_mismatched_arguments_are_named(logits, bitmask, message):
    with pytest.raises(GramrailError, match=message):
        apply_mask(logits, bitmask)
