"""The Triton kernels. One program handles `BLOCK` tokens of one row."""

import triton
import triton.language as tl


@triton.jit
def _allowed(words, word_count, tokens):
    word = tl.load(words + (tokens >> 5), mask=(tokens >> 5) < word_count, other=0)
    return ((word >> (tokens & 31)) & 1) != 0


@triton.jit
def mask_logits(
    logits,
    words,
    rows,
    width,
    word_count,
    row_stride,
    token_stride,
    words_stride,
    INDEXED: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Writes the forbidden logits, and reads none."""
    row = tl.program_id(0).to(tl.int64)
    if INDEXED:
        row = tl.load(rows + row)
    tokens = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    allowed = _allowed(words + row * words_stride, word_count, tokens)
    places = logits + row * row_stride + tokens.to(tl.int64) * token_stride
    filler = tl.full([BLOCK], float("-inf"), tl.float32).to(logits.dtype.element_ty)
    tl.store(places, filler, mask=(tokens < width) & ~allowed)


@triton.jit(do_not_specialize=["seed"])
def draw_blocks(
    logits, words, winners, width, word_count, token_stride, temperature, seed, BLOCK: tl.constexpr
):
    """Writes each block's best `logit + temperature * Gumbel noise`, and then its token.

    The noise is made in float64 from 32 bits: float32's 24 would cut off the tail from which
    rare tokens win. A NaN counts as infinite, so that the caller sees it.
    """
    block = tl.program_id(0)
    tokens = block * BLOCK + tl.arange(0, BLOCK)
    allowed = _allowed(words, word_count, tokens) & (tokens < width)
    scores = tl.load(logits + tokens.to(tl.int64) * token_stride, mask=allowed, other=0)
    bits = tl.randint(seed, tokens).to(tl.uint32, bitcast=True)
    uniform = (bits.to(tl.float64) + 0.5) / 4294967296.0
    scores = scores.to(tl.float32).to(tl.float64) - temperature * tl.log(-tl.log(uniform))
    scores = tl.where(scores != scores, float("inf"), scores)
    best, place = tl.max(tl.where(allowed, scores, float("-inf")), 0, return_indices=True)
    tl.store(winners + 2 * block, best)
    tl.store(winners + 2 * block + 1, (block * BLOCK + place).to(tl.float64))
