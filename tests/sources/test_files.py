from hashlib import sha256

import pytest

from concilio import UsageError
from concilio.sources.files import read_sources
from tests.sources.documents import pdf


def test_a_pdf_gives_its_text_and_the_hash_of_the_file(tmp_path):
    (path := tmp_path / "offer.pdf").write_bytes(pdf("It costs 108 euros."))
    [source], _ = read_sources(path, None)

    assert (source.id, source.text) == ("offer", "[page 1]\nIt costs 108 euros.")
    assert source.sha256 == sha256(path.read_bytes()).hexdigest()


def test_in_a_folder_hidden_ignored_and_binary_files_are_skipped_and_listed(tmp_path):
    files = {
        ".git/HEAD": "ref",
        ".gitignore": "*.log\nbuild/\n",
        "app/.env": "KEY=secret",
        "app/.gitignore": "!keep.log",
        "app/build/out.txt": "made",
        "app/debug.log": "noise",
        "app/keep.log": "kept",
        "app/id": "-----BEGIN OPENSSH PRIVATE KEY-----",
        "app/logo.png": "\0",
        "app/src/main.py": "print(1)\r\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    (tmp_path / "app/outside").symlink_to(tmp_path / ".gitignore")
    sources, skipped = read_sources(tmp_path / "app", None)

    assert {source.id: source.text for source in sources} == {
        "app/keep.log": "kept",
        "app/src/main.py": "print(1)",
    }
    assert {file.path.removeprefix("app/"): file.reason for file in skipped} == {
        ".env": "hidden",
        ".gitignore": "hidden",
        "build": "ignored by git",
        "debug.log": "ignored by git",
        "id": "holds a private key",
        "logo.png": "binary",
        "outside": "a link",
    }


def test_a_file_that_holds_a_private_key_is_refused_when_named_alone(tmp_path):
    (file := tmp_path / "deploy.txt").write_text("Notes\n-----BEGIN RSA PRIVATE KEY-----\nMIIE")

    with pytest.raises(UsageError, match=r"deploy\.txt holds a private key"):
        read_sources(file, None)
