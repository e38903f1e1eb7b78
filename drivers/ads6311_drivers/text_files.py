"""What the vendor's text files share: `//` comments, and errors that name their line."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from ads6311_core.errors import InputError
from ads6311_core.files import FilePath, open_text

MAX_FILE_BYTES = 4_000_000  # a script that writes the whole ROI memory byte by byte has 0.2 MB
SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class Line:
    path: Path
    number: int
    text: str
    """Without its comment and outer spaces. Leading tabs stay, as they may be empty cells."""

    def error(self, problem: str) -> InputError:
        if "\0" in self.text:
            problem = "This is not UTF-8 text. Save the file as UTF-8."
        return InputError(f"{self.path}, line {self.number}: cannot use {self.text[:SHOWN_CHARACTERS]!r}. {problem}")

    def fields(self) -> list[str]:
        """Split at commas, semicolons or tabs. A spreadsheet's empty cells at the end are left out."""
        return [field.strip(' "') for field in re.split(r"\s*[,;]\s*|\t+", self.text.lstrip().rstrip(",; \t"))]

    def hexadecimal(self, field: str, name: str, maximum: int) -> int:
        digits = re.fullmatch("(?:0x)?([0-9a-f]{1,8})", field.replace(" ", ""), re.IGNORECASE)
        if not digits or int(digits[1], 16) > maximum:
            raise self.error(f"Give the {name} in hexadecimal, from 0 to {maximum:X}.")
        return int(digits[1], 16)

    def decimal(self, field: str, name: str, maximum: int) -> int:
        digits = re.fullmatch(r"([0-9]{1,8})(?:\.0{1,2})?", field.strip())  # a spreadsheet may write 18.0
        if not digits or int(digits[1]) > maximum:
            raise self.error(f"Give {name} as a whole number from 0 to {maximum}, not {field[:SHOWN_CHARACTERS]!r}.")
        return int(digits[1])


def read_lines(path: FilePath) -> list[Line]:
    """The lines that hold something. Comments may be in any encoding, and punctuation may be full-width."""
    with open_text(path, MAX_FILE_BYTES, "script or ROI file", errors="replace") as text:
        lines = [
            Line(Path(path), number, unicodedata.normalize("NFKC", line).partition("//")[0].rstrip().lstrip(" "))
            for number, line in enumerate(text, 1)
        ]
    if not (lines := [line for line in lines if line.text.strip(",; \t")]):
        raise InputError(f"{path} holds nothing but comments and empty lines. Check its name.")
    return lines
