import pytest

from gramrail import GramrailError
from gramrail.bench.journal import Journal
from gramrail.bench.replay import Replay
from gramrail.bench.summary import summarise
from gramrail.bench.tables import percent
from gramrail.bench.timings import Timings

SETTINGS = {"tokenizer": "bytes"}


def record(case, engine="gramrail", verdict="pass", micros=1, **changes):
    return {
        "side": "masks",
        "engine": engine,
        "case": case,
        "digest": "d",
        "collection": "labelled",
        "split": "s",
        "features": [],
        "instances": 4,
        **vars(Replay(verdict, compiled=verdict != "refused", first_mask_ns=micros * 10_000)),
        "masks": vars(Timings.of([micros * 1000] * 3)),
        **changes,
    }


def test_ratios_cover_only_the_schemas_that_both_pass():
    records = [
        record("plain", micros=2),
        record("plain", "llguidance", micros=8),
        record("pattern", micros=4, features=["patterns"]),
        record("pattern", "llguidance", micros=4, features=["patterns"]),
        record("ours alone", micros=1000),
        record("ours alone", "llguidance", "invalid_accepted"),
        record("theirs alone", verdict="refused"),
        record("theirs alone", "llguidance", micros=1000),
        record("plain, bare", collection="bare"),
        record("plain, bare", "llguidance", micros=1000, collection="bare"),
    ]
    results = summarise(records, ["gramrail", "llguidance"])
    groups = results["against"]["llguidance"]
    ratios = {name: group["times_faster"]["mask_mean"] for name, group in groups.items()}
    assert ratios == {"all": 2, "patterns": 1, "neither": 4}
    assert groups["neither"]["times_faster"]["first_mask_p99"] == 4
    peer = results["labelled"]["all"]["llguidance"]
    assert (peer["schemas"], peer["pass"], peer["invalid_accepted"]) == (4, 3, 1)


def test_the_suite_counts_instances_and_keeps_formats_apart():
    def suite(split, **changes):
        return record(split, collection="suite", split=f"draft7/{split}", **changes)

    records = [
        suite("type", verdict="valid_rejected", right=3, valid_rejected=[0]),
        suite("not", verdict="refused"),
        *(suite(split, right=4) for split in ("format", "optional/id", "optional/format/date")),
    ]
    parts = summarise(records, ["gramrail"])["suite"]["draft7"]["parts"]
    assert list(parts) == ["required", "format.json", "optional", "optional/format"]
    assert parts["required"]["gramrail"] == {
        "cases": 8,
        "right": 3,
        "valid_rejected": 1,
        "invalid_accepted": 0,
        "unanswered": 4,
    }


def test_a_share_never_rounds_up_to_all():
    assert [percent(9999, 10_000), percent(7, 7), percent(0, 0)] == ["99.9%", "100.0%", "-"]


@pytest.fixture
def path(tmp_path):
    with Journal(tmp_path / "records.jsonl", SETTINGS, resume=True) as journal:
        journal.add(record("a"))
    return tmp_path / "records.jsonl"


def test_a_journal_resumes_past_a_torn_line(path):
    path.write_text(path.read_text() + '{"side": "ma')
    with Journal(path, SETTINGS, resume=True) as journal:
        journal.add(record("b"))
    with Journal(path, SETTINGS, resume=True) as journal:
        assert [journal.find("masks", "gramrail", case, "d") for case in "ab"] == [
            record("a"),
            record("b"),
        ]
        assert journal.find("masks", "gramrail", "a", "edited") is None


def test_a_fresh_journal_keeps_the_previous_one(path):
    before = path.read_text()
    with Journal(path, SETTINGS, resume=False) as journal:
        assert journal.find("masks", "gramrail", "a", "d") is None
    assert path.with_name("records.previous.jsonl").read_text() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format":1', '"format":0', "has format 0"),
        ("bytes", "llama3", "measured with tokenizer llama3, not bytes"),
        ('"side"', "side", r"records.jsonl:2: is not a benchmark record"),
    ],
)
def test_a_foreign_journal_is_refused_and_left_alone(path, old, new, message):
    text = path.read_text().replace(old, new)
    path.write_text(text)
    with pytest.raises(GramrailError, match=message):
        Journal(path, SETTINGS, resume=True)
    assert path.read_text() == text
