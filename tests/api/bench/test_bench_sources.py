import io
import json
import shutil
import tarfile
import zipfile
from collections import Counter

import pytest

from gramrail import GramrailError
from gramrail.bench import archives
from gramrail.bench.cases import BenchCase, LabelledInstance, features
from gramrail.bench.sources import DRAFTS, open_sources, select

RECORD = {"schema": {"type": "integer"}, "tests": [{"data": 1, "valid": True}]}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def cases_in(path):
    with open_sources([path]) as files:
        return {case.name: case for file in files for case in file.read()}


@pytest.fixture
def checkout(tmp_path):
    files = {
        "maskbench/data/Snowplow---sp_1.json": RECORD,
        "maskbench/data/BFCL_sql_2.json": RECORD,
        "maskbench/data/Github_easy---o1.json": {"meta": {}, "schema": True},
        "maskbench/creation/settings.json": {},
        "data/Kubernetes/kb_1.json": {"type": "string"},
    }
    return write(tmp_path / "checkout", files)


def test_a_checkout_has_labelled_and_bare_splits(checkout):
    assert {name: (case.collection, case.split) for name, case in cases_in(checkout).items()} == {
        "maskbench/Snowplow---sp_1": ("labelled", "Snowplow"),
        "maskbench/BFCL_sql_2": ("labelled", "BFCL"),
        "maskbench/Github_easy---o1": ("labelled", "Github_easy"),
        "data/Kubernetes/kb_1": ("bare", "Kubernetes"),
    }


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_archive_reads_as_its_folder(checkout, tmp_path, kind, wrapped):
    root, base = (checkout.parent, checkout.name) if wrapped else (checkout, ".")
    archive = shutil.make_archive(tmp_path / "packed", kind, root, base)
    assert cases_in(tmp_path / archive) == cases_in(checkout)


def test_a_users_folder_holds_schemas_as_people_save_them(tmp_path):
    files = {
        "a.yaml": "type: string\n",
        "orders/b.json": {"type": "json_schema", "json_schema": {"schema": {"type": "null"}}},
        "orders/c.json": {"$ref": "../a.yaml"},
        "d.json": [RECORD, RECORD],
        ".cache/e.json": {},
        "notes.txt": "",
    }
    cases = cases_in(write(tmp_path / "mine", files))
    assert {name: (case.split, case.schema) for name, case in cases.items()} == {
        "a.yaml": ("mine", {"type": "string"}),
        "orders/b": ("orders", {"type": "null"}),
        "orders/c": ("orders", {"$ref": "../a.yaml"}),
        "d#0": ("mine", RECORD["schema"]),
        "d#1": ("mine", RECORD["schema"]),
    }
    assert [name for name, case in cases.items() if case.path] == ["orders/c"]


def test_suite_cases_get_their_draft_and_remotes(tmp_path):
    files = {
        "tests/draft4/optional/id.json": [RECORD],
        "tests/draft3/type.json": [RECORD],
        "remotes/integer.json": {"type": "integer"},
        "remotes/draft7/name.json": {},
        "remotes/draft3/old.json": {},
    }
    (case,) = cases_in(write(tmp_path, files)).values()
    assert (case.split, case.schema["$schema"]) == ("draft4/optional/id", DRAFTS["draft4"])
    assert {uri.partition("1234/")[2]: ref["$schema"] for uri, ref in case.refs.items()} == {
        "integer.json": DRAFTS["draft4"],
        "draft7/name.json": DRAFTS["draft7"],
    }


def test_the_public_data_is_listed_in_full(jsonschemabench_dir, test_suite_dir):
    with open_sources([jsonschemabench_dir]) as files:
        assert Counter(file.name.partition("/")[0] for file in files) == {
            "maskbench": 8968,
            "data": 1000,
        }
        assert len({file.split for file in files}) == 15
    assert {case.split.partition("/")[0] for case in cases_in(test_suite_dir).values()} == {*DRAFTS}


def test_samples_are_seeded_and_nested(tmp_path):
    with open_sources([write(tmp_path, {f"{n % 2}/{n}.json": {} for n in range(40)})]) as files:
        assert select(files, sample=5) == select(files[::-1], sample=20)[:5]
        assert select(files, sample=5) != select(files, sample=5, seed=1)
        assert {file.split for file in select(files, ["0"])} == {"0"}
        assert {file.name for file in select(files, ["0/1?", "1/3"])} == {
            *(f"0/{n}" for n in range(10, 20, 2)),
            "1/3",
        }
        with pytest.raises(GramrailError, match="no case or split matches absent"):
            select(files, ["absent"])


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({}, "absent", "no such file"),
        ({"a/notes.txt": ""}, "a", "holds no .json"),
        ({"a.tar.xz": "text"}, "a.tar.xz", "not a readable tar or zip"),
        ({"a.json": "{"}, "a.json", r"a.json:1:2: not valid JSON"),
        ({"a.json": [1]}, "a.json", 'needs a "schema"'),
        ({"a.json": {"schema": {}, "tests": [{"data": 1}]}}, "a.json", 'boolean "valid"'),
    ],
)
def test_bad_sources_are_named(tmp_path, files, path, message):
    with pytest.raises(GramrailError, match=message):
        cases_in(write(tmp_path, files) / path)


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../escaped.json"), io.BytesIO())
    with pytest.raises(GramrailError, match="lies outside"):
        archives.unpack(tmp_path / "a.tar", tmp_path / "target")
    assert not (tmp_path / "escaped.json").exists()


def test_a_zip_entry_that_leads_outside_is_unpacked_inside(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        zipped.writestr("../escaped.json", "{}")
    archives.unpack(tmp_path / "a.zip", tmp_path / "target")
    assert list(tmp_path.rglob("*.json")) == [tmp_path / "target" / "escaped.json"]


def test_an_archive_past_the_size_cap_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        zipped.writestr("a.json", " " * 101)
    with pytest.raises(GramrailError, match="holds over 100 bytes"):
        cases_in(tmp_path / "a.zip")


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"properties": {"pattern": {}, "patternProperties": {"type": "null"}}}, []),
        ({"default": {"pattern": "a"}, "format": "int32"}, []),
        ({"properties": {"default": {"pattern": "a"}}}, ["patterns"]),
        ({"anyOf": [{"patternProperties": {"a": {"format": "date"}}}]}, ["formats", "patterns"]),
    ],
)
def test_features_are_keywords_and_not_names(schema, expected):
    assert features(schema) == expected


def test_instances_keep_unicode_and_escape_lone_surrogates():
    assert LabelledInstance(["é", "\ud800"], True).text == '["é", "\\ud800"]'


def test_the_digest_follows_the_labels():
    cases = [
        BenchCase("a", "labelled", "a", {}, (LabelledInstance(1, valid),))
        for valid in (True, False, True)
    ]
    assert cases[0].digest == cases[2].digest != cases[1].digest


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "schema: {type: integer}\ntests:\n- {data: 1.5, valid: false}\n"),
        ("a.json", '{"schema": {"type": "integer"}, "tests": [{"data": 1.5, "valid": false},]}'),
    ],
)
def test_a_record_keeps_its_labels_however_it_is_written(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with open_sources([tmp_path]) as (file,):
        (case,) = file.read()
    assert case.schema == {"type": "integer"}
    assert [(instance.text, instance.valid) for instance in case.instances] == [("1.5", False)]
