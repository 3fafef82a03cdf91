"""Documents for tests, made from their text."""

import io
import zipfile


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def pdf(*pages, password=None, drawing=b""):
    """A page that is None has a picture and no text. `drawing` goes on every page."""
    from pypdf import PdfWriter
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    kind = {"Type": "/Font", "Subtype": "/Type1", "BaseFont": "/Helvetica"}
    font = named(**{key: NameObject(value) for key, value in kind.items()})
    writer = PdfWriter()
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), DecodedStreamObject()
        if text is None:
            stream.set_data(b"q 600 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID \x80 EI Q")
        else:
            lines = " T* ".join(f"({line}) Tj" for line in text.split("\n"))
            stream.set_data(f"BT /F1 12 Tf 14 TL 50 750 Td {lines} ET ".encode() + drawing)
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        page.replace_contents(stream.flate_encode())
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(saved := io.BytesIO())
    return saved.getvalue()


def word(*blocks):
    """Each block is a paragraph, a `(level, heading)`, or a table as a list of rows."""
    import docx

    document = docx.Document()
    for block in blocks:
        if isinstance(block, tuple):
            document.add_heading(block[1], block[0])
        elif isinstance(block, list):
            table = document.add_table(len(block), len(block[0]))
            for row, texts in zip(table.rows, block, strict=True):
                for cell, text in zip(row.cells, texts, strict=True):
                    cell.text = text
        else:
            document.add_paragraph(block)
    document.save(saved := io.BytesIO())
    return saved.getvalue()


def with_note(content, kind, text):
    """With a footnote or an endnote on the first paragraph, which python-docx cannot add itself."""
    import docx
    from docx.opc.packuri import PackURI
    from docx.opc.part import Part
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls, nsmap

    document, w = docx.Document(io.BytesIO(content)), nsdecls("w")
    note = f'<w:{kind} w:id="2"><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:{kind}>'
    notes = f"<w:{kind}s {w}>{note}</w:{kind}s>".encode()
    form = f"application/vnd.openxmlformats-officedocument.wordprocessingml.{kind}s+xml"
    part = Part(PackURI(f"/word/{kind}s.xml"), form, notes, document.part.package)
    document.part.relate_to(part, f"{nsmap['r']}/{kind}s")
    document.paragraphs[0].add_run()._r.append(parse_xml(f'<w:{kind}Reference {w} w:id="2"/>'))
    document.save(saved := io.BytesIO())
    return saved.getvalue()


def rezipped(archive, name, change):
    with (
        zipfile.ZipFile(io.BytesIO(archive)) as old,
        zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for each in old.namelist():
            new.writestr(each, change(old.read(each)) if each == name else old.read(each))
    return saved.getvalue()
