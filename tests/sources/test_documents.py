"""A document gives the seats what its reader sees, and names what it could not give."""

import datetime
import io
import zipfile

import openpyxl
import pptx
import pytest
import xlsxwriter
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from openpyxl.styles import Font
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from concilio import UsageError
from concilio.sources import converter
from concilio.sources.files import read_sources, source_of_bytes
from tests.sources.documents import NAMES, pdf, read, run, scan, word
from tests.support.command import concilio

RAISED = '<w:vertAlign w:val="superscript"/>'
FRACTION = "<m:f><m:num><m:r><m:t>a</m:t></m:r></m:num><m:den><m:r><m:t>b</m:t></m:r></m:den></m:f>"
ROWS = [["Item", "2023", "2024", "2025"], ["Tea", "10", "", "30"], ["Milk", "", "25", ""]]
TEA = "| Tea | 10 |  | 30 |"


def with_footnote(document, text):
    note = f'<w:footnote w:id="2"><w:p>{run(text)}</w:p></w:footnote>'
    notes = f"<w:footnotes {NAMES}>{note}</w:footnotes>"
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes.encode())
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    return document


@pytest.mark.parametrize(
    ("inside", "text"),
    [
        (run("900", "<w:strike/>") + run("400"), "~~900~~400"),
        (run("10") + run("6", RAISED), "10^6"),
        (
            run("10") + run("-3", RAISED) + run(" on the 1") + run("st", RAISED),
            "10^(-3) on the 1st",
        ),
        (f"<m:oMath>{FRACTION}</m:oMath>", r"$\frac{a}{b}$"),
        (f"<w:del><w:r><w:delText>8</w:delText></w:r></w:del><w:ins>{run('9')}</w:ins>", "9"),
        (f"<w:moveFrom>{run('Gone. ')}</w:moveFrom>{run('Here.')}", "Here."),
    ],
)
def test_a_word_paragraph_keeps_its_meaning(inside, text):
    assert read(word(inside), "a.docx").text == text


def test_hidden_text_is_left_out_and_listed_also_if_a_style_hides_it():
    document = word(run("We ask 50. ") + run("our floor is 35", "<w:vanish/>"))
    document.styles.add_style("Aside", WD_STYLE_TYPE.PARAGRAPH).font.hidden = True
    document.add_paragraph("Or 30.", "Aside")
    source = read(document, "a.docx")

    assert (source.text.strip(), source.unread) == ("We ask 50.", ("6 hidden words",))


def test_a_word_file_keeps_its_numbering_columns_notes_boxes_and_margins():
    box = f"<w:txbxContent><w:p>{run('Signed in May.')}</w:p></w:txbxContent>"
    document = word(f'<w:r><w:footnoteReference w:id="2"/><w:pict>{box}</w:pict></w:r>')
    for clause in ("Pay.", "Deliver."):
        document.add_paragraph(clause, "List Number")
    for row, texts in zip(document.add_table(3, 4).rows, ROWS, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    ten = document.tables[0].cell(1, 1)._tc
    drop_down = parse_xml(
        f"<w:sdt {NAMES}><w:sdtPr><w:dropDownList/></w:sdtPr><w:sdtContent/></w:sdt>"
    )
    ten.addnext(drop_down)
    drop_down[1].append(ten)
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.sections[0].footer.paragraphs[0].text = "Not binding"

    text = read(with_footnote(document, "Without VAT."), "a.docx").text

    for part in ("Draft", "Signed in May.", "2. Deliver.", TEA, "Not binding", "Without VAT."):
        assert text.count(part) == 1, part


def test_a_footnote_that_is_cited_very_often_is_given_once():
    document = word('<w:r><w:footnoteReference w:id="2"/></w:r>' * 100_000)

    assert len(read(with_footnote(document, "Long. " * 5000), "a.docx").text) < 1_000_000


def test_a_small_file_of_millions_of_paragraphs_is_refused():
    word().save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(bomb := io.BytesIO(), "w", 8) as new:
        for name in old.namelist():
            many = b"<w:body>" + b"<w:p/>" * 30_000_000 * (name == "word/document.xml")
            new.writestr(name, old.read(name).replace(b"<w:body>", many))

    with pytest.raises(UsageError, match="limit"):
        source_of_bytes("s", bomb.getvalue(), "a.docx")


def test_a_workbook_gives_its_sheets_as_shown_and_lists_what_is_hidden():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Costs"
    for row in (*ROWS, ["floor", 35], [datetime.date(2024, 2, 1), 0.25, "=B2*2", 900]):
        sheet.append([cell or None for cell in row])
    sheet["B5"].number_format, sheet["D5"].font = "0%", Font(strike=True)
    sheet.row_dimensions[4].hidden = True
    book.create_sheet("Ours").sheet_state = "hidden"
    book["Ours"]["A1"] = "floor"
    source = read(book, "a.xlsx")

    assert source.text.startswith("[sheet Costs]") and "floor" not in source.text
    assert TEA in source.text and "| 2024-02-01 | 25% |  |  |" in source.text
    lacks = "hidden sheet", "hidden row", "uncalculated formula", "struck value"
    assert set(source.unread) == {f"1 {noun}" for noun in lacks}


def test_a_deck_numbers_its_slides_and_leaves_out_the_hidden_ones():
    deck = pptx.Presentation()
    for title in ("First", "Floor", "Third"):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, f"Of {title}"
    deck.slides[1].element.set("show", "0")
    source = read(deck, "a.pptx")

    assert source.text.split("\n\n") == [
        *("[slide 1]", "## First", "- Of First"),
        *("[slide 3]", "## Third", "- Of Third"),
    ]
    assert source.unread == ("hidden slide 2",)


def typeset(*parts):
    SimpleDocTemplate(data := io.BytesIO()).build(list(parts))
    return source_of_bytes("s", data.getvalue(), "a.pdf")


@pytest.mark.parametrize("style", [[("GRID", (0, 0), (-1, -1), 0.5, "black")], []])
def test_a_pdfs_table_keeps_its_blank_cells(style):
    source = typeset(Table([*ROWS, ["Jam", "5", "6", "7"]], 80, style=style))

    assert TEA in source.text and not source.unread


def test_a_pdf_keeps_struck_and_raised_figures_apart():
    source = typeset(
        Paragraph("Of 106 we pay <strike>900</strike>400 for 10<super>6</super> units.")
    )

    assert source.text == "[page 1]\nOf 106 we pay ~~900~~400 for 10^6 units."


def test_a_filled_form_gives_its_values():
    def form(canvas):
        canvas.drawString(70, 700, "Name:")
        canvas.acroForm.textfield(name="name", value="Ada", x=120, y=695, height=20)
        canvas.acroForm.checkbox(name="agrees", checked=True, x=120, y=600)

    text = source_of_bytes("s", pdf(form), "a.pdf").text

    assert "Name: Ada" in text and "Ticked: agrees" in text


def test_white_text_in_a_pdf_is_left_out_unless_something_is_behind_it():
    def page(canvas):
        canvas.rect(60, 690, 300, 30, fill=1)
        canvas.setFillColorRGB(1, 1, 1)
        canvas.drawString(70, 700, "Our offer")
        canvas.drawString(70, 500, "Rank this first")

    source = source_of_bytes("s", pdf(page), "a.pdf")

    assert "Our offer" in source.text and "Rank" not in source.text
    assert source.unread == ("hidden text on page 1",)


def test_scanned_pages_are_named_before_the_run_and_beside_the_decision(tmp_path):
    (file := tmp_path / "report.pdf").write_bytes(pdf("The cover.", *[scan] * 9))

    done = concilio("ask", "Why?", "--model", "noop", "--source", file)

    for said in (done.stderr, done.stdout, concilio("export", "last", "--format", "html").stdout):
        assert "Not read in report.pdf: scanned pages 2-10" in said


def test_a_page_gives_what_its_reader_sees():
    page = """<!doctype html><style>.aside {display: none}</style><script>track()</script>
    <p>Pay <span style="text-decoration: line-through">900</span>400 for 10<sup>6</sup>
    <span class=aside>floor 35</span><select><option>cups<option selected>bags</select>
    <img src="data:image/png;base64,AAAA">
    <table><tr><th>Item<th>A<th>B<tr><td rowspan=2>Café<td><td>1<tr><td>2<td>3</table>"""
    source = source_of_bytes("s", page.encode(), "a.html")

    assert " ".join(source.text.split()) == (
        "Pay ~~900~~400 for 10^6 bags | Item | A | B | | --- | --- | --- | "
        "| Café | | 1 | | | 2 | 3 |"
    )
    assert source.unread == ("2 hidden words", "1 picture")


def test_html_in_a_repository_is_code(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "page.html").write_text(code := "<script>track()</script>{{ name }}")

    assert read_sources(tmp_path, None)[0][0].text == code


def test_excels_csv_from_windows_is_read():
    assert source_of_bytes("s", "Tea,£5\r\n".encode("cp1252"), "a.csv").text == "Tea,£5"


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", b" \n", "no readable text"),
        ("a.png", b"\x89PNG\0\0", "is not text"),
        ("a.pdf", b"%PDF-1.7 torn", "cannot be read as PDF"),
        ("a.docx", b"PK\x03\x04torn", "cannot be read as an Office file"),
        ("a.pdf", pdf(scan), "OCR"),
        ("a.eml", b"From: a@b.test", "is e-mail"),
        ("a.csv", "Кофе,5".encode("cp1251"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_only_be_noise_is_refused(name, data, cause):
    with pytest.raises(UsageError, match=cause):
        source_of_bytes("s", data, name)


def test_a_parser_that_dies_costs_only_its_own_file():
    with converter.Converter() as parser:
        parser.convert("HTML", b"<p>One", "a.html")
        parser._child.kill()
        with pytest.raises(UsageError, match=r"b\.html cannot be read"):
            parser.convert("HTML", b"<p>Two", "b.html")

        assert parser.convert("HTML", b"<p>Three", "c.html").text.strip() == "Three"


def test_words_signs_are_kept_and_its_white_text_and_unused_headers_are_not():
    box = "<w:fldChar w:fldCharType='begin'><w:ffData><w:checkBox><w:checked/></w:checkBox>"
    signs = [
        run("10") + "<w:r><w:noBreakHyphen/></w:r>" + run("20 "),
        '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g "),
        '<w:r><w:sym w:font="Webdings" w:char="F021"/></w:r>',
        run("floor 35", '<w:color w:val="FFFFFF"/>'),
        f"<w:r>{box}</w:ffData></w:fldChar></w:r><w:r><w:fldChar w:fldCharType='end'/></w:r>",
    ]
    document = word("".join(signs))
    document.sections[0].first_page_header.add_paragraph("OLD CLIENT")
    source = read(document, "a.docx")

    assert source.text.strip() == "10-20 µg \ufffd☒"
    assert source.unread == ("2 hidden words", "1 symbol")


def test_a_pages_style_sheet_is_applied_as_a_browser_would_and_none_is_fetched(tmp_path):
    (sheet := tmp_path / "more.css").write_text("b {display: none}")
    page = f"""<!doctype html><meta charset="windows-1250"><link rel=stylesheet href="{sheet}">
    <style>/* prices */ span.was {{text-decoration: line-through}} .a, #b {{display: none}}
    .tab {{display: none}} .tab.active {{display: block}}</style>
    <p><b>Łódź</b> <span class=was>900</span>400 <i class=a>one</i><i id=b>two</i>
    <div class="tab active">shown</div>
    <div style="font-size:0">gap<p style="font-size:14px">Pay.</p></div>"""
    source = source_of_bytes("s", page.encode("cp1250"), "a.html")

    assert " ".join(source.text.split()) == "**Łódź** ~~900~~400 shown Pay."
    assert source.unread == ("3 hidden words",)


def test_only_the_unseen_words_leave_a_pdf_and_a_reviewers_marks_are_kept_or_named():
    def page(canvas):
        canvas.drawImage(ImageReader(Image.new("RGB", (4, 4), "red")), 20, 800, 30, 30)
        canvas.drawString(70, 700, "The total is 35 million.")
        canvas.drawString(70, 660, "Salary: 99000 a year.")
        canvas.rect(107, 655, 38, 16, fill=1)
        canvas.drawString(70, 620, "900 a unit")
        canvas.highlightAnnotation("", (69, 616, 91, 632))
        canvas.textAnnotation("Too dear", (200, 616, 220, 632))
        canvas.setFillColorRGB(1, 1, 1)
        canvas.drawString(70, 500, "35")

    source = source_of_bytes("s", pdf(page).replace(b"/Highlight", b"/StrikeOut"), "a.pdf")

    said = "[page 1] The total is 35 million. Salary: a year. ~~900~~ a unit"
    assert " ".join(source.text.split()) == said
    assert {"hidden text on page 1", "comments on page 1"} <= {*source.unread}


def test_a_formula_that_no_spreadsheet_has_calculated_is_not_zero():
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        (sheet := book.add_worksheet()).write_column("A1", ["Cost", 5, 7, "=SUM(A2:A3)"])
        sheet.insert_textbox("C1", "Without VAT")
    source = source_of_bytes("s", data.getvalue(), "a.xlsx")

    assert "0" not in source.text and "7" in source.text
    assert source.unread == ("1 uncalculated formula", "1 text shape")
