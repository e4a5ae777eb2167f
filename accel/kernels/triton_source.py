"""The Triton kernels."""

import triton
import triton.language as tl


@triton.jit
def mask_logits(
    logits,
    words,
    rows,
    width,
    word_count,
    row_stride,
    token_stride,
    INDEXED: tl.constexpr,
    WORDS: tl.constexpr,
):
    """One program takes `WORDS` words of one row.

    It loads and stores a word's logits whole, since scattered stores are three times as slow. A
    word that allows all is passed over, and one that allows nothing is not read.
    """
    row = tl.program_id(0).to(tl.int64)
    if INDEXED:
        row = tl.load(rows + row)
    at = tl.program_id(1) * WORDS + tl.arange(0, WORDS)
    word = tl.load(words + row * word_count + at, mask=at < word_count, other=0)[:, None]
    bits = tl.arange(0, 32)[None, :]
    tokens = at[:, None] * 32 + bits
    places = logits + row * row_stride + tokens.to(tl.int64) * token_stride
    is_changed = (tokens < width) & (word != -1)
    found = tl.load(places, mask=is_changed & (word != 0), other=0)
    filler = tl.full([WORDS, 32], float("-inf"), tl.float32).to(logits.dtype.element_ty)
    tl.store(places, tl.where(((word >> bits) & 1) != 0, found, filler), mask=is_changed)


@triton.jit(do_not_specialize=["window"])
def attend(
    queries,
    cache,
    mixed,
    log_sums,
    places,
    tiles,
    keys,
    token_stride,
    scale,
    window,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
    PADDED: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
):
    """One program takes a tile, a head of keys and a split of the keys, with a running softmax."""
    tile, head, split = tiles + 5 * tl.program_id(0), tl.program_id(1), tl.program_id(2)
    first, count = tl.load(tile), tl.load(tile + 1)
    if count == 0:
        return
    start, cached, blocks = tl.load(tile + 2), tl.load(tile + 3), keys + tl.load(tile + 4)
    key_heads = tl.num_programs(1)
    rows, inner = tl.arange(0, ROWS), tl.arange(0, PADDED)[None, :]
    token, own_head, is_row = (
        first + rows // GROUP,
        head * GROUP + rows % GROUP,
        rows < count * GROUP,
    )
    position = tl.load(places + 3 * token, mask=is_row, other=2**30)
    order = tl.load(places + 3 * token + 1, mask=is_row, other=0)[:, None]
    is_query = is_row[:, None] & (inner < SIZE)
    source = queries + (token * token_stride + own_head * SIZE)[:, None] + inner
    query = tl.load(source, mask=is_query, other=0)

    begin, end = tl.maximum(tl.min(position, 0) - window + 1, 0), cached + first + count - start
    share = tl.cdiv(end - begin, tl.num_programs(2))
    begin = begin + split * share
    end = tl.minimum(begin + share, end)
    peak, total = tl.full([ROWS], -1e30, tl.float32), tl.zeros([ROWS], tl.float32)
    sums = tl.zeros([ROWS, PADDED], tl.float32)
    for low in range(begin, end, KEYS):
        at = low + tl.arange(0, KEYS)
        is_key = at < end
        is_new = is_key & (at >= cached)
        place = places + 3 * (start + at - cached)
        key_position = tl.where(is_new, tl.load(place, mask=is_new, other=0), at)[None, :]
        key_order = tl.load(place + 1, mask=is_new, other=0)[None, :]
        key_end = tl.load(place + 2, mask=is_new, other=2**30)[None, :]
        sees = is_key[None, :] & (key_order <= order) & (order < key_end)
        sees = sees & (key_position > position[:, None] - window)
        block = tl.load(blocks + at, mask=is_key, other=0).to(tl.int64)
        stored = cache + ((block * 2 * key_heads + head) * SIZE)[:, None] + inner
        is_stored = is_key[:, None] & (inner < SIZE)
        key = tl.load(stored, mask=is_stored, other=0)
        value = tl.load(stored + key_heads * SIZE, mask=is_stored, other=0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
        scores = tl.where(sees, scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fading = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        total = total * fading + tl.sum(weights, 1)
        sums = sums * fading[:, None]
        sums += tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        peak = higher

    total = tl.maximum(total, 1e-30)
    target = (split * tl.num_programs(0) + token) * key_heads * GROUP + own_head
    found = (sums / total[:, None]).to(mixed.dtype.element_ty)
    tl.store(mixed + (target * SIZE)[:, None] + inner, found, mask=is_query)
    tl.store(log_sums + target, peak + tl.log(total), mask=is_row)
