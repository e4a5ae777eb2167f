import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gramrail import GramrailError
from gramrail.jobs.source import InputFile

TABLE = [["id", "prompt"], ["1", 'Zoë said "hi"; twice, too'], ["2", "two\nlines"]]
PROMPTS = [row[1] for row in TABLE[1:]]
JSON_LINES = "".join(json.dumps({"prompt": each}, ensure_ascii=False) + "\n" for each in PROMPTS)


def table(rows=TABLE, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(folder):
    def read(content, name="in.csv", encoding=None):
        path = folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(InputFile(path.relative_to(folder), encoding).rows())

    return read


def values(row):
    return {name: json.loads(text) for name, text in row.fields.items()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_leave_the_prompts(read, encoding, newline):
    for name, text in [("in.csv", table()), ("in.jsonl", JSON_LINES)]:
        for saved_as in (name, "in.txt"):
            rows = read(text.replace("\n", newline).encode(encoding), saved_as)
            assert [row.prompt for row in rows] == PROMPTS


@pytest.mark.parametrize(
    "text",
    [
        table(delimiter=";"),
        table(delimiter="\t"),
        table(delimiter="|"),
        table(quoting=csv.QUOTE_ALL),
        table(quoting=csv.QUOTE_ALL).replace('","', '", "'),
        "sep=;\n" + table(delimiter=";"),
        '"Prompts, week 3"\n\n' + table(),
        table([[], TABLE[0], ["", ""], TABLE[1], ["  "], TABLE[2], [], []]),
        table([[*row, ""] for row in TABLE]),
        table(TABLE[:2]) + "\ufeff" + table([TABLE[0], TABLE[2]]),
        table().rstrip(),
    ],
)
def test_tables_are_read_as_people_save_them(read, text):
    assert [values(row) for row in read(text)] == [
        {"id": number, "prompt": prompt} for number, prompt in TABLE[1:]
    ]


@pytest.mark.parametrize(
    "text",
    [
        "id,text\n1,Slow\n2,Prompt\n3,Late\n",
        "id,text\n1,prompt\n2,Late\n",
        "id,review text\n1,Slow\n\n2,prompt\n3,Late\n",
        "name,text\nAda,Slow\n\nAlan,Prompt\nKim,Late\n",
        "name,text\n\nAda,Prompt\n\nAlan,Late\n",
        "Week 3\n\nspeed,note,more\nPrompt,,\nSlow,a,b\n",
        ",text\n0,Prompt\n1,Late\n",
        "speed\nprompt\nslow\n",
        "Delivery speed\nPrompt\nSlow\n",
        "text\nSlow\n\nprompt\nLate\n",
        "text\nSlow\nPrompt, and polite\nLate\n",
        "id;text\n1;Polite, prompt\n2;Late\n",
        "ticket id,label\nT-a,prompt\nT-b,late\n",
        "ticket id,label\n\nT-a,prompt\nT-b,late\n",
        "ticket id,label\nT-a,prompt,x\nT-b,late,y\n",
        "From,Ada\nWeek,3\n,\nid,prompt\n1,a\n",
        "name,\nAda,\nAlan,prompt\nKim,late\n",
        "text\nhello\nworld\nfast, prompt, kind\nnice, good, ok\n",
        "text\nhello\n\nfast, prompt, kind\nnice, good, ok\n",
        "review text\nfast, prompt, kind\nnice, good, ok\n",
        "review text\nprompt, kind\nlate\n",
    ],
)
def test_a_cell_that_reads_prompt_is_no_header(read, text):
    with pytest.raises(GramrailError, match=r'in.csv:\d: has no column named "prompt"'):
        read(text)


@pytest.mark.parametrize(
    "opening",
    [
        "Report\nid,Prompt\n1,",
        "Report,\nWeek 3,\n,\nid,Prompt\n1,",
        "From,Ada\nWeek,3\n\nid,tag,Prompt\n1,x,",
        "Report\n\nid, Prompt\n1, ",
        "Report\n\nPrompt\n",
        "Weekly report\nprompt\n",
        "sep=;\nPrompt\n",
    ],
)
def test_a_title_is_left_out(read, opening):
    assert [row.prompt for row in read(f"{opening}Prompt")] == ["Prompt"]


def test_names_are_found_in_any_case_and_keep_it(read):
    for (row,) in (
        read("id,PROMPT ,Schema\n1,hi,{}\n"),
        read('{"id": "1", "PROMPT ": "hi", "Schema": {}}', "in.jsonl"),
    ):
        assert (row.prompt, row.schema) == ("hi", "{}")
        assert list(row.fields) == ["id", "PROMPT ", "Schema"]


def test_a_legacy_encoding_is_named_and_can_be_given(read):
    with pytest.raises(GramrailError, match=r"in.csv:2:6: byte 0xEB .* --encoding cp1252"):
        read(table().encode("cp1252"))
    assert [row.prompt for row in read(table().encode("cp1252"), encoding="cp1252")] == PROMPTS
    with pytest.raises(GramrailError, match="'rot13' is not a text encoding"):
        read(table(), encoding="rot13")


def test_one_column_is_never_split(read):
    rows = read('prompt\nAda, 36; London\n"a\nb"\n  indented\n')
    assert [row.prompt for row in rows] == ["Ada, 36; London", "a\nb", "  indented"]


def test_ragged_rows_and_repeated_titles_lose_no_cell(read):
    short, long = read(",prompt,tag,tag,tag_2\n0,a\n1,b,c,d,e,f\n")
    assert (values(short), short.fault) == ({"column_1": "0", "prompt": "a"}, None)
    names = ["column_1", "prompt", "tag", "tag_3", "tag_2", "column_6"]
    assert values(long) == dict(zip(names, "1bcdef", strict=True))
    assert long.fault.startswith("there are 6 cells under a header of 5")


def test_a_cell_may_hold_chat_messages_or_be_large(read):
    messages = [{"role": "user", "content": "hi"}]
    cells = [json.dumps(messages), '[{"a": 1}]', "x" * 200_000]
    rows = read(table([["prompt"], *([cell] for cell in cells)]))
    assert [row.prompt for row in rows] == [messages, *cells[1:]]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ('{"prompt": "a"', "not valid JSON"),
        ('"a"', "a row is a JSON object"),
        ('{"prompt": "a", "prompt": "b"}', "the field 'prompt' appears twice"),
        ('{"a": ' + "[" * 100_000, "nests too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_an_unreadable_line_keeps_its_text(read, line, fault):
    _, bad, last = read(f'{{"prompt": "a"}}\n\n{line}\n{{"prompt": "b\u2028c"}}', "in.jsonl")
    assert (bad.index, bad.line, values(bad)) == (1, 3, {"input_line": line})
    assert fault in bad.fault and last.prompt == "b\u2028c"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", "\n \n", "in.csv: is empty"),
        ("in.csv", "prompt\n", "has no rows below its header"),
        (
            "in.csv",
            "id,text\n1,a\n",
            "has no column named \"prompt\"; its columns are 'id', 'text'; name another",
        ),
        ("in.csv", "Prompt,PROMPT\na,b\n", "in.csv:1: only one of the columns"),
        (
            "in.csv",
            'id,prompt\n1,a\n2,"b\n3,c\n',
            "in.csv:3: a cell of this row opens with a quote",
        ),
        ("in.csv", b"PK\x03\x04", "is a workbook"),
        ("in.csv", "prompt\na\n".encode("utf-16")[:-1], "is not valid UTF-16"),
        ("in.jsonl", '[{"prompt": "a"}]', "holds a JSON array"),
        ("in.jsonl", '{\n  "prompt": "a"\n}\n', "each row is one object on one line"),
        ("in.jsonl", '{"text": "a"}', "in.jsonl:1: .* no \"prompt\" among the fields \\('text'\\)"),
    ],
)
def test_an_unusable_file_names_its_cause(read, name, content, message):
    with pytest.raises(GramrailError, match=message):
        read(content, name)


TEXT = st.text('a"\\{}[],: \né\u2028')
JSON = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=50)
@given(st.dictionaries(TEXT, JSON, max_size=3), st.sampled_from([(",", ":"), (" , ", "\t: ")]))
def test_fields_are_those_that_json_reads(tmp_path_factory, fields, separators):
    path, fields = tmp_path_factory.getbasetemp() / "fields.jsonl", {**fields, "prompt": "a"}
    path.write_text(json.dumps(fields, separators=separators, ensure_ascii=False), "utf-8")
    (row,) = InputFile(path).rows()
    assert list(values(row).items()) == list(fields.items())
