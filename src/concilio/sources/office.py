"""Word, Excel and PowerPoint files, through anydoc.

It passes hidden text on, runs a raised digit into its number, and drops headers and hidden cells
without a word. So a file in the current formats is first edited, or looked into, as XML.
"""

import io
import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from typing import Any
from zipfile import ZipFile

import anydoc
from lxml import etree

from concilio.sources.document import Document, counted, numbered, raised_or_lowered

_OFF = ("0", "false", "off")
_TEXT_BOX = """<sp xmlns="http://schemas.openxmlformats.org/presentationml/2006/main"
xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main"><nvSpPr><cNvPr id="0" name=""/>
<cNvSpPr/><nvPr><ph type="title"/></nvPr></nvSpPr><spPr/>
<txBody><a:p><a:r><a:t>{}</a:t></a:r></a:p></txBody></sp>"""
_SLIDE = "CONCILIO SLIDE "
_SPACES, _STAND_INS = "\n\t ", "\U000f0001\U000f0002\U000f0003"
"""anydoc would run a cell's lines together, so private characters keep their places."""
_SIGNS = {
    "Symbol": dict(zip("abdglmpsDSW£³±´°¹»®-", "αβδγλµπσΔΣΩ≤≥±×°≠≈→−", strict=True)),
    "Wingdings": dict(zip("þý¨oüû", "☑☒☐☐✓✗", strict=True)),
    "Wingdings 2": dict(zip("RT£PO", "☑☒☐✓✗", strict=True)),
}
"""The commonest signs in the fonts that keep them under other letters."""


class Package:
    """The parts of an Office file. Those that were asked for are written back as they now are."""

    def __init__(self, data: bytes) -> None:
        self._zip, self._trees = ZipFile(io.BytesIO(data)), dict[str, Any]()

    def names(self, pattern: str) -> list[str]:
        return [name for name in self._zip.namelist() if re.fullmatch(pattern, name)]

    def raw(self, name: str) -> bytes:
        return self._zip.read(name)

    def tree(self, name: str) -> Any:
        if name not in self._trees:
            parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
            self._trees[name] = etree.fromstring(self.raw(name), parser)
        return self._trees[name]

    def trees(self, pattern: str) -> Iterator[Any]:
        return map(self.tree, self.names(pattern))

    def targets(self, folder: str, main: str) -> dict[str, str]:
        """The parts that the main part points to, by the ids of its links."""
        links = (it for tree in self.trees(f"{folder}/_rels/{main}.rels") for it in tree)
        return {
            it.get("Id"): f"{folder}/{it.get('Target').removeprefix(f'/{folder}/')}" for it in links
        }

    def listed(self, folder: str, main: str, tag: str) -> Iterator[tuple[Any, str]]:
        """Each slide or sheet that the main part lists, in order, with the name of its part."""
        targets = self.targets(folder, main)
        for entry in self.tree(f"{folder}/{main}").findall(f"./*/{{*}}{tag}"):
            [relation] = [value for name, value in entry.items() if name.endswith("}id")]
            yield entry, targets[relation]

    def edited(self) -> bytes:
        with ZipFile(edited := io.BytesIO(), "w") as out:
            for name in self.names(r".*\.(?:xml|rels)|.*/workbook\.bin"):
                tree = self._trees.get(name)
                out.writestr(name, self.raw(name) if tree is None else etree.tostring(tree))
        return edited.getvalue()

    def markdown(self) -> str:
        return anydoc.to_markdown_bytes(self.edited())


def read_cells(data: bytes) -> Document:
    """A merged cell's text is given in each row that it covers."""
    blocks, unread = anydoc.to_document(data).blocks, []
    if data.startswith(b"PK") and (package := Package(data)).names(r"xl/workbook\.xml"):
        unread = _workbook(package).unread
        for tree in package.trees(r"xl/(?:sharedStrings|worksheets/[^/]+)\.xml"):
            for text in tree.iter("{*}t"):
                text.text = (text.text or "").translate(str.maketrans(_SPACES, _STAND_INS))
        blocks = anydoc.to_document(package.edited()).blocks

    def text_of(inline: anydoc.Inline) -> str:
        inner = "".join(map(text_of, inline.content or ()))
        return (inline.text or inner).translate(str.maketrans(_STAND_INS, _SPACES))

    def cell_at(grid: list[list[anydoc.CellSlot]], row: int, column: int) -> str:
        slot = grid[row][column]
        cell = grid[slot.origin_row or 0][column].cell if slot.origin_col == column else slot.cell
        paragraphs = (block.content or () for block in (cell.blocks if cell else ()))
        return "\n".join("".join(map(text_of, it)) for it in paragraphs)

    tables = [
        [[cell_at(grid, row, n) for n in range(len(slots))] for row, slots in enumerate(grid)]
        for grid in (block.table.grid for block in blocks if block.table)
    ]
    return Document("", "sheet", unread, tables)


def read(data: bytes) -> Document:
    as_it_is = anydoc.to_markdown_bytes(data)  # This refuses a file that is too large or deep.
    package = Package(data) if data.startswith(b"PK") else None
    readers = {"word/document": _word, "ppt/presentation": _slides, "xl/workbook": _workbook}
    for main, reader in readers.items():
        if package and package.names(rf"{main}\.xml"):
            document = reader(package)
            pictures = len(package.names(r"\w+/media/.+"))
            document.unread += counted({"picture": pictures})
            return document
    return Document(as_it_is, "section")


def _value(element: Any, default: str = "") -> str:
    """Word writes `w:val`, and Excel `val`."""
    return next((it for name, it in element.items() if re.search(r"\bval$", name)), default)


def _mark_raised_runs(tree: Any, styles: dict[str, Any] | None = None) -> None:
    for run in tree.iterfind(".//{*}r[{*}t]"):
        setting, baseline = _setting(run, "vertAlign", styles or {}), run.find("{*}rPr[@baseline]")
        shift: float = {"superscript": 1, "subscript": -1}.get(setting or "", 0)
        shift = shift if baseline is None else float(baseline.get("baseline").rstrip("%"))
        for text in run.findall("{*}t") if shift else ():
            text.text = raised_or_lowered(text.text or "", shift > 0)


def _setting(run: Any, name: str, styles: dict[str, Any]) -> str | None:
    """A property of a run: its own, or that of its style or its paragraph's, or of their bases."""
    holders = [run]
    named = [run.find("{*}rPr/{*}rStyle")] if styles else []
    if styles:  # A paragraph's properties are its first child, however many runs follow.
        named += [next(run.iterancestors("{*}p"), [run])[0].find("{*}pStyle")]
    while named:
        style = None if (link := named.pop(0)) is None else styles.get(_value(link))
        if style is not None and style not in holders:
            holders.append(style)
            named.insert(0, style.find("{*}basedOn"))
    found = (holder.find(f"{{*}}rPr/{{*}}{name}") for holder in holders)
    return next((_value(it, "1") for it in found if it is not None), None)


def _is_white(run: Any) -> bool:
    """By its own setting, in a plain paragraph with nothing behind it."""
    paragraph = run.getparent()
    behind = ".//*[local-name()='shd' or local-name()='highlight' or local-name()='pStyle']"
    return (_setting(run, "color", {}) or "").upper() == "FFFFFF" and not paragraph.xpath(behind)


def _margins_in_use(package: Package) -> Iterator[str]:
    """A header for the first page, or for even ones, stays in the file when it is switched off."""
    targets, settings = (
        package.targets("word", "document.xml"),
        package.trees(r"word/settings\.xml"),
    )
    even = any(it.find("{*}evenAndOddHeaders") is not None for it in settings)
    for link in package.tree("word/document.xml").iter("{*}headerReference", "{*}footerReference"):
        about = {etree.QName(name).localname: value for name, value in link.items()}
        first = link.getparent().find("{*}titlePg")
        used = {"first": first is not None and _value(first) not in _OFF, "even": even}
        if used.get(about.get("type", ""), True) and about["id"] in targets:
            yield targets[about["id"]]


def _spell_out_signs(tree: Any) -> int:
    """anydoc drops what Word stores as elements and not as text. Counts the signs not known."""
    unknown = 0
    for sign in list(tree.iter("{*}noBreakHyphen", "{*}sym", "{*}checkBox")):
        name, about = etree.QName(sign), {etree.QName(k).localname: v for k, v in sign.items()}
        text, place = "-", sign
        if name.localname == "checkBox":
            state = [*sign.iter("{*}checked"), *sign.iter("{*}default")][:1]
            text = "☒" if state and _value(state[0]) not in _OFF else "☐"
            place = next(sign.iterancestors("{*}fldChar"), sign)
        elif name.localname == "sym":
            code = chr(int(about.get("char", "0"), 16) & 0xFF)
            text = _SIGNS.get(about.get("font", ""), {}).get(code, "\ufffd")
            unknown += text == "\ufffd"
        written = etree.Element(f"{{{name.namespace}}}t")
        written.text = text
        place.addprevious(written)
        if place is sign:
            sign.getparent().remove(sign)
    return unknown


def _word(package: Package) -> Document:
    styles = {
        value: style
        for tree in package.trees(r"word/styles\.xml")
        for style in tree.iter("{*}style")
        for name, value in style.items()
        if name.endswith("styleId")
    }
    body, seen = package.tree("word/document.xml").find("{*}body"), set()
    for name in _margins_in_use(package):
        margin = package.tree(name)
        if (text := "".join(margin.itertext("{*}t")).strip()) and text not in seen:
            seen.add(text)
            place = 0 if "header" in name else len(body)
            body[place:place] = list(map(deepcopy, margin))
    hidden, symbols = 0, 0
    on_white = not body.getparent().xpath("*[local-name()='background'] | //*[@behindDoc='1']")
    for tree in package.trees(r"word/(?:document|footnotes|endnotes)\.xml"):
        for run in list(tree.iter("{*}r")):
            is_white = on_white and run.getparent().getparent() is body and _is_white(run)
            if is_white or _setting(run, "vanish", styles) not in (None, *_OFF):
                hidden += len("".join(run.itertext("{*}t")).split())
                run.getparent().remove(run)
        symbols += _spell_out_signs(tree)
        _mark_raised_runs(tree, styles)
    comments = sum(map(len, package.trees(r"word/comments\.xml")))
    unread = counted({"hidden word": hidden, "comment": comments, "symbol": symbols})
    return Document(package.markdown(), "section", unread)


def _slides(package: Package) -> Document:
    hidden, shapes, size = [], 0, package.tree("ppt/presentation.xml").find("{*}sldSz")
    for notes in package.trees(r"ppt/notesSlides/[^/]+\.xml"):
        _mark_raised_runs(notes)
    listed = list(package.listed("ppt", "presentation.xml", "sldId"))
    for number, (entry, name) in enumerate(listed, 1):
        if (slide := package.tree(name)).get("show") in _OFF:
            hidden.append(number)
            entry.getparent().remove(entry)
        for about in slide.xpath("//*[local-name()='cNvPr'][@hidden='1' or @hidden='true']"):
            shape, shapes = about.getparent().getparent(), shapes + 1
            shape.getparent().remove(shape)
        for shape in [it for it in slide.iterfind(".//{*}spTree/{*}sp") if _is_off(it, size)]:
            shapes += 1
            shape.getparent().remove(shape)
        _mark_raised_runs(slide)
        mark = etree.fromstring(_TEXT_BOX.format(f"{_SLIDE}{number}"))
        slide.find(".//{*}spTree").insert(0, mark)
    text = re.sub(rf"(?m)^#* *{_SLIDE}(\d+)$", r"[slide \1]", package.markdown())
    unread = [f"hidden {numbered('slide', hidden)}"] * bool(hidden)
    return Document(text, "slide", unread + counted({"hidden shape": shapes}))


def _is_off(shape: Any, slide: Any) -> bool:
    """Wholly beside the slide."""
    corner, extent = (shape.find(f"{{*}}spPr/{{*}}xfrm/{{*}}{it}") for it in ("off", "ext"))
    return all(it is not None for it in (corner, extent, slide)) and any(
        not -int(extent.get(f"c{axis}")) <= int(corner.get(axis)) < int(slide.get(f"c{axis}"))
        for axis in "xy"
    )


def _without_placeholders(package: Package) -> int:
    """Libraries that write formulas give each the value 0 until Excel has opened the file."""
    if package.tree("xl/workbook.xml").find("{*}calcPr[@fullCalcOnLoad='1']") is None:
        return 0
    sheets = package.trees(r"xl/worksheets/[^/]+\.xml")
    values = [it for sheet in sheets for it in sheet.iterfind(".//{*}c[{*}f]/{*}v") if it.text]
    if any(it.text != "0" for it in values):
        return 0
    for value in values:
        value.getparent().remove(value)
    return len(values)


def _is_struck(font: Any) -> bool:
    return any(_value(it) not in _OFF for it in font.iterfind(".//{*}strike"))


def _without_struck(tree: Any, struck_styles: set[str]) -> int:
    """Empties struck cells and drops struck runs, which anydoc would not mark. Counts them."""
    _mark_raised_runs(tree)
    cells = [it for it in tree.iter("{*}c") if it.get("s") in struck_styles and len(it)]
    for cell in cells:
        del cell[:]
        cell.attrib.pop("t", None)
    runs = list(filter(_is_struck, tree.iter("{*}r")))
    for run in runs:
        run.getparent().remove(run)
    return len(cells) + len(runs)


def _workbook(package: Package) -> Document:
    found, shown, struck = Counter[str](), [], set[str]()
    for styles in package.trees(r"xl/styles\.xml"):
        fonts = {str(n) for n, it in enumerate(styles.findall("{*}fonts/*")) if _is_struck(it)}
        formats = enumerate(styles.findall("{*}cellXfs/*"))
        struck = {str(number) for number, it in formats if it.get("fontId") in fonts}
    for entry, name in package.listed("xl", "workbook.xml", "sheet"):
        if entry.get("state", "visible") != "visible":
            found["hidden sheet"] += 1
            continue
        sheet = package.raw(name)
        shown += [entry.get("name")] if re.search(rb"<(?:\w+:)?(?:v|is)>", sheet) else []
        for tag, noun in ((b"row", "hidden row"), (b"col", "hidden column")):
            for it in re.findall(rb'<(?:\w+:)?%s [^>]*hidden="(?:1|true)"[^>]*>' % tag, sheet):
                span = [int(n) for n in re.findall(rb'\b(?:min|max)="(\d+)"', it)] or [0]
                found[noun] += max(span) - min(span) + 1
        found["uncalculated formula"] += len(re.findall(rb"</f>(?:<v ?/>|<v></v>)?</c>", sheet))
        found["page heading"] += len(re.findall(rb"<(?:\w+:)?odd(?:Head|Foot)er>[^<]", sheet))
        if struck or b"<rPr>" in sheet:
            found["struck value"] += _without_struck(package.tree(name), struck)
    for strings in package.trees(r"xl/sharedStrings\.xml"):
        found["struck value"] += _without_struck(strings, struck)
    found["comment"] = sum(
        len(it.findall(".//{*}comment")) for it in package.trees("xl/comments.*")
    )
    found["uncalculated formula"] += _without_placeholders(package)
    drawings = package.trees(r"xl/drawings/[^/]+\.xml")
    found["text shape"] = sum(len(it.findall(".//{*}txBody")) for it in drawings)
    found["chart"] = len(package.names(r"xl/charts/chart\d*\.xml"))
    text = package.markdown()
    # A lone sheet gets no heading from anydoc.
    text = text if text.startswith("## ") or not shown else f"## {shown[0]}\n\n{text}"
    return Document(re.sub(r"(?m)^## (.*)$", r"[sheet \1]", text), "sheet", counted(found))
