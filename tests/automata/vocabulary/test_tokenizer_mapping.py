"""Each tokenizer's own decoding is the oracle for the bytes of its tokens."""

import copy
import io
import random

import pytest
import sentencepiece
import tiktoken
import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models

from gramrail.automata.vocabulary.vocabulary import Vocabulary
from gramrail.grammar import GrammarError
from toy_models import byte_level_tokenizer

TEXT = 'a {"naïve": [1,  2]}\n\t漢字 😀 , end .'


def spelled(vocab, ids):
    return b"".join(vocab.tokens[token_id] for token_id in ids)


def assert_decodes_alike(vocab, decode):
    """Compares every token, or a few thousand, between two letters."""
    ids = [token_id for token_id, token in enumerate(vocab.tokens) if token]
    frame = max(token_id for token_id in ids if vocab.tokens[token_id] == b"a")
    for token_id in {*ids[:400], *ids[-100:], *ids[:: len(ids) // 2000 + 1]}:
        framed = [frame, token_id, frame]
        expected = decode(framed).replace("\ufffd", "")
        assert spelled(vocab, framed).decode(errors="replace").replace("\ufffd", "") == expected


def pretrained(name):
    try:
        return transformers.AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip(f"{name} is not available")


@pytest.mark.parametrize(
    "name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "google-t5/t5-small"]
)
def test_pretrained_tokenizers(name):
    tokenizer = pretrained(name)
    tokenizer.add_tokens(["<é tag>"])
    vocab = Vocabulary.from_tokenizer(tokenizer)
    assert len(vocab) == len(tokenizer)
    assert vocab.eos_ids == (tokenizer.eos_token_id,)
    assert vocab.tokens[-1] == "<é tag>".encode()
    assert all(vocab.tokens[token_id] is None for token_id in tokenizer.all_special_ids)
    assert_decodes_alike(vocab, tokenizer.backend_tokenizer.decode)
    assert Vocabulary.from_tokenizer(tokenizer.backend_tokenizer).tokens == vocab.tokens
    if "t5" not in name:
        assert spelled(vocab, tokenizer.encode(TEXT)) == TEXT.encode()


def test_an_added_token_has_the_bytes_that_it_decodes_to_or_is_never_written():
    tokenizer = copy.deepcopy(byte_level_tokenizer())
    tokenizer.add_tokens(["café", "Ġzebra", "naïve 漢字", "Ã©tÃ©"])
    assert tokenizer.decode([len(tokenizer) - 4]) == "caf\ufffd"
    vocab = Vocabulary.from_tokenizer(tokenizer)
    assert vocab.tokens[-4:] == (None, b" zebra", "naïve 漢字".encode(), "été".encode())
    assert_decodes_alike(vocab, tokenizer.decode)
    slow = transformers.ByT5Tokenizer()
    slow.add_tokens(["café"])
    assert Vocabulary.from_tokenizer(slow).tokens[-1].decode() == slow.decode([len(slow) - 1])


def test_given_end_ids_join_the_tokenizers_own():
    vocab = Vocabulary.from_tokenizer(transformers.ByT5Tokenizer(), eos_ids=[13, 1])
    assert vocab.eos_ids == (1, 13)
    assert vocab.tokens[13] is None


def test_llama_3_through_tiktoken(llama3_vocab):
    ranks = {token: rank for rank, token in enumerate(llama3_vocab.tokens) if token}
    specials = {"<|begin_of_text|>": 128_000, "<|eot_id|>": 128_009, "<|last|>": 128_255}
    encoding = tiktoken.Encoding(
        "llama", pat_str=".", mergeable_ranks=ranks, special_tokens=specials
    )
    vocab = Vocabulary.from_tokenizer(encoding)
    assert vocab.tokens == llama3_vocab.tokens
    assert vocab.eos_ids == (128_009,)


@pytest.fixture(scope="module")
def processor():
    rng, model = random.Random(0), io.BytesIO()
    words = ["a", "the", "cat", "naïve", "banana", "end", "1", "{", "}"]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(" ".join(rng.choices(words, k=6)) for _ in range(200)),
        model_writer=model,
        model_type="bpe",
        vocab_size=295,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        control_symbols=["<ctrl>"],
        user_defined_symbols=["<user>"],
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def test_sentencepiece_with_byte_fallback(processor):
    vocab = Vocabulary.from_tokenizer(processor)
    assert vocab.eos_ids == (processor.eos_id(),)
    assert vocab.tokens[:5] == (None, None, None, None, b"<user>")
    assert spelled(vocab, processor.encode(TEXT)) == b" " + TEXT.encode()
    assert_decodes_alike(vocab, processor.decode)


def test_llama_2_style_decoder(processor):
    ids = {processor.id_to_piece(token_id): token_id for token_id in range(len(processor))}
    tokenizer = Tokenizer(models.BPE(ids, [], unk_token="<unk>", byte_fallback=True))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    tokenizer.add_special_tokens(["<s>", "</s>", "<ctrl>"])
    tokenizer.add_tokens([AddedToken("▁▁▁▁", normalized=False)])
    vocab = Vocabulary.from_tokenizer(tokenizer)
    assert vocab.tokens == (*Vocabulary.from_tokenizer(processor).tokens, b"    ")
    assert vocab.eos_ids == (processor.eos_id(),)
    assert_decodes_alike(vocab, tokenizer.decode)


def test_slow_sentencepiece_wrapper(processor, tmp_path):
    path = tmp_path / "spiece.model"
    path.write_bytes(processor.serialized_model_proto())
    tokenizer = transformers.GPTSw3Tokenizer(
        str(path), eos_token="</s>", bos_token="<s>", unk_token="<unk>", pad_token="<pad>"
    )
    tokenizer.add_tokens(["<tag>"])
    expected = (*Vocabulary.from_tokenizer(processor).tokens, None, b"<tag>")
    assert Vocabulary.from_tokenizer(tokenizer).tokens == expected


def test_slow_tokenizer_of_raw_bytes():
    vocab = Vocabulary.from_tokenizer(transformers.ByT5Tokenizer())
    assert vocab.tokens[3:259] == tuple(bytes([byte]) for byte in range(256))
    assert set(vocab.tokens[:3] + vocab.tokens[259:]) == {None}


class SlowTokenizer(transformers.PreTrainedTokenizer):
    def __init__(self, pieces, join):
        self.pieces, self.join = ["</s>", *pieces], join
        super().__init__(eos_token="</s>")

    @property
    def vocab_size(self):
        return len(self.pieces)

    def get_vocab(self):
        return {piece: token_id for token_id, piece in enumerate(self.pieces)}

    def _convert_token_to_id(self, token):
        return self.pieces.index(token)

    def convert_tokens_to_string(self, tokens):
        return self.join(tokens)


@pytest.mark.parametrize(
    ("pieces", "join", "expected"),
    [
        (["a", "Ġb", "é"], decoders.ByteLevel().decode, (b"a", b" b", b"\xe9")),
        (["a", "Ġb", "é"], "".join, (b"a", "Ġb".encode(), "é".encode())),
        (["a", "▁b", "<0x0A>"], decoders.Metaspace().decode, (b"a", b" b", b"<0x0A>")),
        ([b"a", b"\xff"], None, (b"a", b"\xff")),
    ],
)
def test_slow_tokenizers_are_read_as_they_decode(pieces, join, expected):
    assert Vocabulary.from_tokenizer(SlowTokenizer(pieces, join)).tokens == (None, *expected)


def bare(decoder, model=None):
    tokenizer = Tokenizer(model or models.BPE({"a": 0, "Ġb": 3}, []))
    if decoder:
        tokenizer.decoder = decoder
    return tokenizer


def test_holes_and_unknown_tokens_are_not_text():
    holed = Vocabulary.from_tokenizer(bare(decoders.ByteLevel()), eos_ids=[1])
    assert holed.tokens == (b"a", None, None, b" b")
    unigram = models.Unigram([("▁a", -1.0), ("<unk>", 0.0)], unk_id=1)
    vocab = Vocabulary.from_tokenizer(bare(decoders.Metaspace(), unigram), eos_ids=[])
    assert vocab.tokens == (b" a", None)


@pytest.mark.parametrize(
    ("tokenizer", "message"),
    [
        ("gpt2", "must be a loaded .* not a str"),
        (bare(None), "no decoder"),
        (bare(decoders.WordPiece()), "WordPiece"),
        (bare(decoders.Replace(Regex("a+"), "b")), "Replace"),
        (bare(decoders.Strip(" ", 1, 0)), "Strip"),
        (bare(decoders.Decoder.custom(object())), "custom code"),
        (bare(decoders.ByteLevel(), models.BPE(end_of_word_suffix="</w>")), "ends of words"),
        (bare(decoders.ByteLevel()), "pass eos_ids"),
        (SlowTokenizer(["a", "b"], " ".join), "none of the known ways"),
        (sentencepiece.SentencePieceProcessor(), "no model"),
    ],
)
def test_what_cannot_be_mapped_is_refused(tokenizer, message):
    with pytest.raises(GrammarError, match=message):
        Vocabulary.from_tokenizer(tokenizer)
