"""What a name means, and what is refused, with or without llama.cpp."""

import sys

import huggingface_hub
import pytest

import gramrail
from gramrail.accel.models.gguf_names import find_gguf
from gramrail.sampler.errors import ModelError, UsageError

FILES = [
    *("README.md", "config.json", "m-Q8_0.gguf", "m.F16.gguf", "m-BF16.gguf", "mmproj-F16.gguf"),
    *(f"big/m-Q6_K-0000{part}-of-00002.gguf" for part in (1, 2)),
]


@pytest.fixture
def downloads(monkeypatch):
    found, listings = [], {"org/m-GGUF": FILES, "org/one-gguf": FILES[:3], "org/no-gguf": FILES[:2]}
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda name, revision: listings[name])
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda _, file, revision: found.append(file) or file
    )
    return found


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("org/m-GGUF:q8_0", ["m-Q8_0.gguf"]),
        ("org/m-GGUF:F16", ["m.F16.gguf"]),
        ("org/m-GGUF/m-BF16.gguf", ["m-BF16.gguf"]),
        ("org/m-GGUF:Q6_K", FILES[-2:]),
        ("org/one-gguf", ["m-Q8_0.gguf"]),
    ],
)
def test_a_name_picks_one_model_of_a_repository(downloads, name, files):
    assert find_gguf(name, None)() == files[0]
    assert downloads == files


@pytest.mark.parametrize("name", ["org/m-GGUF", "org/m-GGUF:Q2_K", "org/m-GGUF/other.gguf"])
def test_an_unclear_name_gets_the_list_of_files(downloads, name):
    with pytest.raises(ModelError, match=r"name one.*m-BF16.gguf, m-Q8_0.gguf, m.F16.gguf"):
        gramrail.load(name)
    assert not downloads


def test_other_repositories_are_left_to_transformers(downloads):
    assert find_gguf("org/no-gguf", None) is find_gguf("org/model", None) is None


def test_a_downloaded_file_is_found_without_the_hub(tmp_path, monkeypatch):
    commit, repository = "a" * 40, tmp_path / "models--org--m-GGUF"
    (snapshot := repository / "snapshots" / commit).mkdir(parents=True)
    (snapshot / "m-Q8_0.gguf").write_bytes(b"GGUF")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert find_gguf("org/m-GGUF:Q8_0", None)() == str(snapshot / "m-Q8_0.gguf")
    with pytest.raises(ModelError, match="the Hub did not serve it"):
        gramrail.load("org/other-GGUF")


def test_a_file_is_known_by_its_first_bytes(tmp_path):
    (blob := tmp_path / "sha256-0a").write_bytes(b"GGUF")
    assert find_gguf(str(blob), None)() == str(blob)
    with pytest.raises(ModelError, match="no such file"):
        gramrail.load(tmp_path / "m.gguf")
    (tmp_path / "m.gguf").write_text("version https://git-lfs")
    assert find_gguf(str(tmp_path), None)() == str(tmp_path / "m.gguf")
    with pytest.raises(ModelError, match="does not start with GGUF"):
        gramrail.load(tmp_path / "m.gguf")


@pytest.mark.parametrize(
    ("option", "value"),
    [("dtype", "float32"), ("quantize", "int8"), ("runner", "native"), ("device", "cuda")],
)
def test_what_has_no_meaning_is_refused_before_the_download(downloads, option, value):
    with pytest.raises(UsageError, match=f"{option}.*GGUF"):
        gramrail.load("org/one-gguf", **{option: value})
    assert not downloads


def test_a_missing_extra_is_named_before_the_download(downloads, monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    monkeypatch.delitem(sys.modules, "gramrail.accel.runners.gguf.library", raising=False)
    with pytest.raises(ModelError, match=r"\[gguf\] extra"):
        gramrail.load("org/one-gguf")
    assert not downloads
