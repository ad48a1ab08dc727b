"""Documents as the usual libraries save them."""

import io

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from concilio.sources.files import source_of_bytes

NAMES = (
    nsdecls("w", "m") + ' xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)


def read(thing, name):
    """`thing` has a `save`, as a Word, Excel or PowerPoint document does."""
    thing.save(data := io.BytesIO())
    return source_of_bytes("s", data.getvalue(), name)


def word(*paragraphs):
    """Each paragraph is the XML inside a `w:p`."""
    document = docx.Document()
    for number, inside in enumerate(paragraphs):
        document.element.body.insert(number, parse_xml(f"<w:p {NAMES}>{inside}</w:p>"))
    return document


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def pdf(*pages):
    """Each page is its lines of text, or a function that draws on the canvas."""
    canvas = Canvas(data := io.BytesIO())
    for page in pages:
        if callable(page):
            page(canvas)
        for number, line in enumerate([] if callable(page) else page.split("\n")):
            canvas.drawString(50, 780 - 16 * number, line)
        canvas.showPage()
    canvas.save()
    return data.getvalue()


def scan(canvas):
    canvas.drawImage(ImageReader(Image.new("RGB", (40, 40), "grey")), 0, 0, 595, 842)
