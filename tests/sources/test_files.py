from hashlib import sha256

import docx
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from concilio import UsageError
from concilio.sources.files import read_sources


def pdf(path, text):
    writer = PdfWriter()
    page = writer.add_blank_page(300, 100)
    names = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(k): NameObject(v) for k, v in names.items()})
    fonts = DictionaryObject({NameObject("/F"): font})
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    content = ContentStream(None, writer)
    content.set_data(f"BT /F 12 Tf 10 50 Td ({text}) Tj ET".encode())
    page.replace_contents(content)
    writer.write(path)
    return path


def test_a_pdf_gives_its_text_and_the_hash_of_the_file(tmp_path):
    path = pdf(tmp_path / "offer.pdf", "It costs 108 euros.")
    [source], _ = read_sources(path, None)

    assert (source.id, source.text) == ("offer", "It costs 108 euros.")
    assert source.sha256 == sha256(path.read_bytes()).hexdigest()


def test_a_word_file_gives_its_paragraphs_and_tables_in_order(tmp_path):
    document = docx.Document()
    document.add_paragraph("Prices:")
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ["Alder", "9,600"], strict=True):
        cell.text = text
    document.add_paragraph("Ends.")
    document.save(path := tmp_path / "offer.docx")

    assert read_sources(path, "o")[0][0].text == "Prices:\nAlder | 9,600\nEnds."


def test_a_word_file_keeps_its_notes_boxes_and_margins_and_drops_what_was_moved_away(tmp_path):
    names = f'{nsdecls("w")} xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    box = "<w:txbxContent><w:p><w:r><w:t>Signed in May.</w:t></w:r></w:p></w:txbxContent>"
    offer = f"""<w:p {names}>
        <w:moveFrom><w:r><w:t>Ends.</w:t></w:r></w:moveFrom>
        <w:del><w:r><w:tab/><w:delText>8,000</w:delText></w:r></w:del>
        <w:ins><w:r><w:t>9,600 euros</w:t></w:r></w:ins>
        <w:r><w:footnoteReference w:id="2"/></w:r>
        <w:r><mc:AlternateContent>
            <mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>
        </mc:AlternateContent></w:r></w:p>"""
    notes = f"""<w:footnotes {names}>
        <w:footnote w:id="2"><w:p><w:r><w:t>Without VAT.</w:t></w:r></w:p></w:footnote>
    </w:footnotes>"""
    document = docx.Document()
    document.element.body.insert(0, parse_xml(offer))
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes.encode())
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.sections[0].footer.paragraphs[0].text = "Not binding"
    document.save(path := tmp_path / "offer.docx")

    assert read_sources(path, None)[0][0].text.splitlines() == [
        "Draft",
        "9,600 euros [footnote: Without VAT.]",
        "Signed in May.",
        "Not binding",
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "no readable text"),
        (b"\x89PNG\0\0", "is not text"),
        (b"%PDF-1.7 torn", "cannot be read as PDF"),
        (b"PK\x03\x04torn", "cannot be read as Word"),
    ],
)
def test_a_file_with_no_readable_text_is_an_error(tmp_path, data, cause):
    (path := tmp_path / "file").write_bytes(data)

    with pytest.raises(UsageError, match=cause):
        read_sources(path, None)


def test_a_scan_is_an_error_that_says_what_to_do(tmp_path):
    with pytest.raises(UsageError, match="OCR"):
        read_sources(pdf(tmp_path / "scan.pdf", ""), None)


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
