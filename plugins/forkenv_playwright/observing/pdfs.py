"""The text of a PDF that a link opens, which Chromium shows to no script."""

from __future__ import annotations

import json
import threading
from pathlib import Path

import attrs

_SIGNATURE = b"%PDF-"
_pdfium_lock = threading.Lock()  # PDFium must never be called from two threads at once.


@attrs.frozen
class Pdf:
    name: str
    pages: tuple[str, ...]
    error: str | None = None

    @classmethod
    def read(cls, name: str, source: Path | bytes) -> Pdf | None:
        """None if it is another kind of file."""
        if isinstance(source, Path):
            with source.open("rb") as file:
                if not file.read(1024).lstrip().startswith(_SIGNATURE):
                    return None
        import pypdfium2  # Most episodes never need it.

        with _pdfium_lock:
            try:
                with pypdfium2.PdfDocument(source) as document:
                    pages = [page.get_textpage().get_text_bounded() for page in document]
            except pypdfium2.PdfiumError as error:
                return cls(name, (), str(error))
        return cls(name, tuple(pages))

    def text(self) -> str:
        lines = [f"PDF {self.name}" + (f" cannot be read: {self.error}" if self.error else "")]
        for number, page in enumerate(self.pages, 1):
            lines += [f"Page {number}", *_lines(page)]
        return "\n".join(lines)

    def outline(self) -> str:
        error = f" error={_quoted(self.error)}" if self.error else ""
        lines = [f"pdf {_quoted(self.name)}{error}"]
        for number, page in enumerate(self.pages, 1):
            lines += [f"  page {number}", *(f"    text {_quoted(line)}" for line in _lines(page))]
        return "\n".join(lines)


def _lines(page: str) -> list[str]:
    return [line.strip() for line in page.replace("\0", "").splitlines() if line.strip()]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
