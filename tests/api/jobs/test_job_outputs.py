import csv
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gramrail import GramrailError
from gramrail.jobs.layouts import choose_layout
from gramrail.jobs.output import open_output
from gramrail.jobs.settings import Digests
from gramrail.jobs.source import InputFile

ADDED = ("value", "finish_reason", "error")
ROWS = [{"prompt": 'é "a"\r\nb'}, {"prompt": "bad", "n": [1]}, {"prompt": "c\r\n,d"}]


def echo(row):
    if row.prompt == "bad":
        return {"error": '"no"'}
    return {"value": json.dumps(row.prompt), "finish_reason": '"stop"'}


def opened(name, source_name="in.jsonl", settings=None):
    source, path = InputFile(Path(source_name), added=ADDED), Path(name)
    return source, open_output(
        path, source, choose_layout(path, source, ADDED), settings or {}, Digests()
    )


def run(name, source_name="in.jsonl", settings=None):
    """A job whose model repeats the prompt. Gives the rows that it found, and its failures."""
    source, opening = opened(name, source_name, settings)
    with opening as output:
        found = output.done
        for rows in source.batches(found, 2):
            output.append([(row, echo(row)) for row in rows])
        return found, output.failed


def cells(name, **dialect):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.tsv"])
def test_a_kill_at_any_byte_loses_and_repeats_no_row(write_rows, name):
    write_rows(ROWS)
    run(name)
    whole, found = Path(name).read_bytes(), []
    for size in range(len(whole) + 1):
        Path(name).write_bytes(whole[:size])
        rows, failed = run(name)
        assert (Path(name).read_bytes(), failed) == (whole, 1)
        found.append(rows)
    assert found == sorted(found) and set(found) == {0, 1, 2, 3}


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_grown_input_goes_on_past_the_debris_of_a_power_cut(write_rows, name):
    write_rows(ROWS[:2])
    run(name)
    Path(name).write_bytes(Path(name).read_bytes() + bytes(100))
    write_rows(ROWS)
    assert run(name)[0] == 2
    run(f"fresh-{name}")
    assert Path(name).read_bytes() == Path(f"fresh-{name}").read_bytes()


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ROWS[0], {"prompt": "other", "n": [1]}], "its row 2 is not in.jsonl:2"),
        (ROWS[:2], "it has more rows than the 2 of in.jsonl"),
        ([ROWS[0], {"prompt": "bad"}, ROWS[2]], "is not the output of this job"),
    ],
)
def test_the_output_of_another_input_is_left_alone(write_rows, name, rows, message):
    write_rows(ROWS)
    run(name)
    before = Path(name).read_bytes()
    write_rows(rows)
    with pytest.raises(GramrailError, match=message):
        run(name)
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize("content", ["notes", "notes\n", '{"prompt": "x"}'])
def test_any_other_file_is_left_alone(write_rows, name, content):
    write_rows(ROWS)
    Path(name).write_text(content)
    with pytest.raises(GramrailError, match="is not the output of this job"):
        run(name)
    assert Path(name).read_text() == content and not Path(f"{name}.gramrail").exists()


@pytest.mark.parametrize(("name", "cut"), [("out.jsonl", 1), ("out.csv", 1), ("out.csv", 2)])
def test_a_last_row_without_its_line_end_is_kept(write_rows, name, cut):
    write_rows(ROWS)
    run(name)
    edited = Path(name).read_bytes().replace(b"stop", b"mended")
    Path(name).write_bytes(edited[:-cut])
    assert run(name)[0] == 3 and Path(name).read_bytes() == edited
    Path(name).write_bytes(edited[:-cut])
    write_rows([*ROWS, ROWS[0]])
    assert run(name)[0] == 3 and Path(name).read_bytes().startswith(edited)
    assert run(name)[0] == 4


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize("change", ["other row", "fewer rows", "a note", "a field"])
def test_a_foreign_last_line_is_left_alone_though_it_lacks_its_end(write_rows, name, change):
    write_rows([{"prompt": "a"}, {"prompt": "b"}])
    run(name)
    whole = Path(name).read_bytes()
    annotated = whole[:-2] + (b', "seen": true}' if name == "out.jsonl" else b",seen")
    content = {"a note": whole + b"checked", "a field": annotated}.get(change, whole.rstrip())
    Path(name).write_bytes(content)
    write_rows({"prompt": p} for p in {"other row": "ac", "fewer rows": "a"}.get(change, "abc"))
    with pytest.raises(GramrailError, match="is not the output of this job"):
        run(name)
    assert Path(name).read_bytes() == content


def test_a_stray_quote_is_not_taken_for_a_torn_row(write_rows):
    write_rows([{"prompt": letter} for letter in "abc"])
    run("out.csv")
    edited = Path("out.csv").read_bytes().replace(b"a,stop", b'a",stop')
    Path("out.csv").write_bytes(edited)
    with pytest.raises(GramrailError, match="its row 1"):
        run("out.csv")
    assert Path("out.csv").read_bytes() == edited


def test_other_settings_and_versions_are_refused(write_rows):
    write_rows(ROWS)
    run("out.jsonl", settings={"--seed": 0})
    with pytest.raises(GramrailError, match="begun with --seed 0, and this run has the default"):
        run("out.jsonl")
    side = Path("out.jsonl.gramrail")
    side.write_text(json.dumps(json.loads(side.read_text()) | {"version": 4}))
    with pytest.raises(GramrailError, match="has version 4"):
        run("out.jsonl", settings={"--seed": 0})
    Path("out.jsonl").unlink()
    assert run("out.jsonl")[0] == 0 and run("out.jsonl")[0] == 3


def test_the_input_is_refused_as_the_output_under_any_name(write_rows):
    write_rows(ROWS)
    before = Path("in.jsonl").read_bytes()
    Path("link.jsonl").symlink_to("in.jsonl")
    Path("hard.jsonl").hardlink_to("in.jsonl")
    for name in ("in.jsonl", "link.jsonl", "hard.jsonl"):
        with pytest.raises(GramrailError, match="is the input itself"):
            run(name)
    assert Path("in.jsonl").read_bytes() == before


def test_a_second_run_is_refused_while_the_first_lasts(write_rows):
    write_rows(ROWS)
    source, opening = opened("out.jsonl")
    with opening as first:
        with pytest.raises(GramrailError, match="another run is writing"):
            run("out.jsonl")
        first.append([(row, echo(row)) for row in source.rows()])
    assert run("out.jsonl")[0] == 3


def test_a_missing_batch_stops_the_job(write_rows):
    write_rows(ROWS)
    source, opening = opened("out.jsonl")
    with pytest.raises(GramrailError, match="row 1 never came back"), opening as output:
        output.append([(row, echo(row)) for row in source.rows()][1:])


def test_fields_pass_through_as_they_were_spelt(folder):
    kept = f'"a": 1.10, "b": [1e999, {"9" * 5000}], "c": NaN, "\\ud800": "\\u00e9", "prompt": "p"'
    Path("in.jsonl").write_text(f'{{{kept}, "value": 1, "input_value": 2, "error": null}}')
    run("out.jsonl")
    renamed = '"input_value_2": 1, "input_value": 2, "input_error": null'
    expected = f'{{{kept}, {renamed}, "value": "p", "finish_reason": "stop"}}\n'
    assert Path("out.jsonl").read_text() == expected
    assert run("out.jsonl") == (1, 0)


def test_a_table_has_a_column_for_every_field(write_rows):
    write_rows([{"prompt": "a"}, {"z": {"k": None}, "prompt": "bad", "error": 10**30}])
    run("out.csv")
    assert cells("out.csv") == [
        ["prompt", "z", "input_error", *ADDED],
        ["a", "", "", "a", "stop", ""],
        ["bad", '{"k": null}', str(10**30), "", "", "no"],
    ]


def test_a_table_from_excel_keeps_its_mark_and_semicolons(folder):
    Path("in.csv").write_text("n;;prompt;\n-1,5;x;é;\n", "utf-8-sig")
    run("out.csv", "in.csv")
    expected = 'n;column_2;prompt;value;finish_reason;error\r\n"-1,5";x;é;é;stop;\r\n'
    assert Path("out.csv").read_bytes() == expected.encode("utf-8-sig")


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t1", "\r1", " =1", "\n=1", "＝1", "-", "-1e3+A1"]
)
def test_no_cell_becomes_a_formula(write_rows, text):
    write_rows([{text: text, "prompt": text}])
    run("out.csv")
    (title, *_), row = cells("out.csv")
    assert [title, *row[:3]] == [f"'{text}"] * 4


def test_negative_numbers_stay_numbers(write_rows):
    write_rows([{"a": -3, "b": -1.5e-9, "c": "-1,234.50", "prompt": "-.5"}])
    run("out.csv")
    assert cells("out.csv")[1][:5] == ["-3", "-1.5e-09", "-1,234.50", "-.5", "-.5"]


@settings(max_examples=50)
@given(st.lists(st.text("a\"',;\t\r\n =\x00é\u2028"), min_size=1, max_size=3))
def test_csv_and_json_read_back_what_was_written(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("job")
    source, table, lines = folder / "in.jsonl", folder / "out.csv", folder / "out.jsonl"
    source.write_text("".join(json.dumps({"prompt": f"a{text}"}) + "\n" for text in texts))
    for output in (table, lines):
        assert [run(output, source)[0] for _ in range(2)] == [0, len(texts)]
    assert cells(table)[1:] == [[f"a{text}", f"a{text}", "stop", ""] for text in texts]
    found = map(json.loads, lines.read_text("utf-8").splitlines())
    assert [row["value"] for row in found] == [f"a{text}" for text in texts]
