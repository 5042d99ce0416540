"""One made-up manuscript, and writers of small PDF and Word files."""

import io
import textwrap
import zipfile
import zlib

from raysys.config.settings import IngestSettings
from raysys.corpus.drafts import read_drafts

TITLE = "Drawing Tide Maps from Sparse Buoy Readings"
FIRST = (
    "Harbour pilots need efficient maps of the tide, but buoys are few and their readings drift."
    " We propose a workflow that fills the gaps with a model of the sea floor."
)
SECOND = "On twelve harbours it halves the error of the usual method, and pilots preferred it."
ABSTRACT = f"{FIRST} {SECOND}"
BODY = "Ships have always needed to know the depth of the water under them, in every season. " * 6
CITED = [
    "A. Author and B. Writer. Drawing maps, graphs and trees: a new approach. Maps, 2001.",
    "C. Scribe. Rendering the volumes of water in deep and shallow harbours. Tides, 2002.",
]


def read(folder, files, **corrections):
    """Writes the files, and reads the first as one draft."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (draft,) = read_drafts(folder / next(iter(files)), IngestSettings(), **corrections)
    return draft


def lines(text, top, size=10, left=72, width=95, bold=False, leading=1.2, hang=0):
    """Draws wrapped text, with its first baseline `top` points down the page."""
    return "".join(
        f"BT /{'B' if bold else 'R'} {size} Tf {left + hang * bool(row)} "
        f"{792 - top - row * size * leading} Td <{line.encode('cp1252').hex()}> Tj ET\n"
        for row, part in enumerate(text.split("\n") if "\n" in text else textwrap.wrap(text, width))
        for line in [part]
    )


def pdf(*pages, title="", trailer=""):
    font = "<</Type/Font/Subtype/Type1/Encoding/WinAnsiEncoding/BaseFont/{}>>"
    fonts = f"/Font<</R{font.format('Times-Roman')}/B{font.format('Times-Bold')}>>"
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]/MediaBox[0 0 612 792]"
        f"/Resources<<{fonts}>>>>",
        f"<</Title({title})>>",
    ]
    for page in pages:
        packed = (page if isinstance(page, bytes) else zlib.compress(page.encode())).decode("latin")
        objects += [
            f"<</Type/Page/Parent 2 0 R/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(packed)}/Filter/FlateDecode>>stream\n{packed}\nendstream",
        ]
    content, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(content):010} 00000 n \n"
        content += f"{number} 0 obj\n{body}\nendobj\n"
    end = f"trailer<</Size {len(objects) + 1}/Root 1 0 R/Info 3 0 R{trailer}>>"
    return f"{content}{table}{end}\nstartxref\n{len(content)}\n%%EOF".encode("latin")


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(text, style="Normal", properties=""):
    runs = text if text.startswith("<") else run(text, properties)
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{runs}</w:p>'


def docx(*paragraphs, prologue=""):
    schemas = "http://schemas.openxmlformats.org"
    space = f'xmlns:w="{schemas}/wordprocessingml/2006/main"'
    body = f"{prologue}<w:document {space}><w:body>{''.join(paragraphs)}</w:body></w:document>"
    names = {"Title": "Title", "Subtitle": "Subtitle", "Abstract": "Abstract", "Titel": "Title"}
    names |= {"Heading1": "heading 1", "Heading2": "heading 2"}
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="{key}"><w:name w:val="{name}"/></w:style>'
        for key, name in names.items()
    )
    return zipped(
        {
            "_rels/.rels": f'<Relationships xmlns="{schemas}/package/2006/relationships">'
            f'<Relationship Type="{schemas}/officeDocument/2006/relationships/officeDocument" '
            'Id="a" Target="word/document.xml"/></Relationships>',
            "word/document.xml": body,
            "word/styles.xml": f"<w:styles {space}>{styles}</w:styles>",
        }
    )
