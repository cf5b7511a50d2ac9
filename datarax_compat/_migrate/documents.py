"""A script or a notebook as one piece of Python, and the way back to the file's bytes."""

import io
import json
import re
import tokenize
from typing import Any

import libcst as cst

_BREAK = "__next_cell__"
_MASK = re.compile(r"__magic_(\d+)__(?:#\n[ \t]*)?")
_PYTHON_CELLS = ("time", "timeit", "capture", "prun")
_TIMING = re.compile(
    r"(?m)^([ \t]*)(%(?:time|timeit|prun)(?: +-[nr] ?\d+| +-[a-z])* +)(\S(?:\\\r?\n|[^\r\n])*)"
)
_MAGIC = re.compile(
    r"""(?mx) ^([ \t]*) (
        (?: %%?[A-Za-z] | !(?!=) | \? | [\w, ]+=[ ]*(?:!|%[A-Za-z])
          | (?:pip|conda|cd|ls|cat|mkdir|rm|cp|mv)[ ]+[\w./~-] ) (?:\\\r?\n|[^\r\n])*
        | [\w.]+\?\??(?=[ \t]*\r?$)
    )"""
)
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


class Unreadable(Exception):
    """A parse error. Its arguments are the place, such as "12" or "cell 3:1", and the reason."""


def parse(text: str, prefix: str = "") -> cst.Module:
    try:
        return cst.parse_module(text)
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError) as error:
        # Python's own message is the one that its users know, and has the truer line.
        try:
            compile(text, "", "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as known:
            reason = getattr(known, "msg", str(known))
            raise Unreadable(f"{prefix}{getattr(known, 'lineno', None) or 1}", reason) from None
        raise Unreadable(f"{prefix}1", f"LibCST can't read it ({type(error).__name__})") from None


def lines_of(text: str) -> list[str]:
    """Unlike `splitlines`, this takes no form feed or Unicode separator for a line end."""
    return io.StringIO(text, newline="").readlines()


class Script:
    """A Python file: its text, and the encoding to write it back in."""

    def __init__(self, data: bytes) -> None:
        try:
            self._encoding, _ = tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)
            self.text = data.decode(self._encoding)
        except (SyntaxError, UnicodeDecodeError) as error:
            line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise Unreadable(str(line), f"{error}. Save it as UTF-8") from None
        self.left_out: list[tuple[str, str, str]] = []
        """The place, the reason and the code of each part that `text` lacks."""

    def place(self, line: int) -> str:
        return str(line)

    def changes(self, text: str) -> list[tuple[str, str, str]]:
        """A label, and the code before and after, for each part that differs in the new `text`."""
        return [("", self.text, text)]

    def to_bytes(self, text: str) -> bytes:
        return text.encode(self._encoding)


class Notebook(Script):
    """A Jupyter notebook as one piece of Python.

    The code cells are joined, since they share their names. A name stands in for each magic.
    """

    def __init__(self, data: bytes) -> None:
        try:
            self._encoding = json.detect_encoding(data)
            self._json = data.decode(self._encoding)
            notebook = json.loads(self._json)
            self._cells = [(cell["cell_type"], cell.get("source", "")) for cell in notebook["cells"]]
            texts = ["".join(source) for _, source in self._cells]
            language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        except ValueError as error:
            raise Unreadable(str(getattr(error, "lineno", 1)), f"it isn't valid JSON ({error})") from None
        except (KeyError, TypeError, AttributeError):
            raise Unreadable("1", "it isn't a notebook of format 4. Save it again from Jupyter") from None
        self.left_out = []
        self._magics: list[str] = []
        self._code: dict[int, str] = {}
        for number, (kind, _) in enumerate(self._cells, 1):
            if kind == "code" and language.lower().startswith("python"):
                self._add(number, texts[number - 1])
        self.text = "".join(f"{code}\n{_BREAK}\n" for code in self._code.values())

    def _add(self, number: int, source: str) -> None:
        magic = re.match(r"\s*%%(\w+)", source)
        if magic and magic[1] not in _PYTHON_CELLS:
            if re.search(r"(import|from) torch", source):
                self.left_out.append((f"cell {number}:1", f"it is a %%{magic[1]} cell", source))
            return
        for code in (source, _MAGIC.sub(self._mask, _TIMING.sub(self._mask_timing, source))):
            try:
                parse(f"{code}\n{_BREAK}\n", f"cell {number}:")
            except Unreadable as error:
                place, reason = error.args
            else:
                self._code[number] = code
                return
        self.left_out.append((place, reason, source))

    def _mask(self, found: re.Match[str]) -> str:
        self._magics.append(found[2])
        return f"{found[1]}__magic_{len(self._magics) - 1}__"

    def _mask_timing(self, found: re.Match[str]) -> str:
        """What is timed stays in sight if it is Python. It may be a loop, which needs a line of its own."""
        try:
            parse(found[3])
        except Unreadable:
            return found[0]
        return f"{self._mask(found)}#\n{found[1]}{found[3]}"

    def _unmasked(self, code: str) -> str:
        return _MASK.sub(lambda found: self._magics[int(found[1])], code)

    def place(self, line: int) -> str:
        for number, code in self._code.items():
            lines = lines_of(f"{code}\n")
            if line <= len(lines):
                return f"cell {number}:{len(lines_of(self._unmasked(''.join(lines[:line]))))}"
            line -= len(lines) + 1
        return "1"

    def _changed(self, text: str) -> dict[int, str]:
        cells = zip(self._code.items(), text.split(f"\n{_BREAK}\n"), strict=False)
        return {number: self._unmasked(new) for (number, old), new in cells if new != old}

    def changes(self, text: str) -> list[tuple[str, str, str]]:
        return [
            (f":cell {number}", "".join(self._cells[number - 1][1]), new)
            for number, new in self._changed(text).items()
        ]

    def to_bytes(self, text: str) -> bytes:
        """Only the changed cells' sources are written anew, so that any editor's layout of the JSON stays."""
        changed, pieces, done = self._changed(text), [], 0
        keys = re.finditer(r'"source"\s*:\s*', self._json)
        for number, (_, source) in enumerate(self._cells, 1):
            for key in keys if source else ():
                value, end = json.JSONDecoder().raw_decode(self._json, key.end())
                if value == source:
                    if number in changed:
                        old = self._json[key.end() : end]
                        pieces += [self._json[done : key.end()], self._encoded(changed[number], value, old)]
                        done = end
                    break
        return "".join([*pieces, self._json[done:]]).encode(self._encoding)

    def _encoded(self, code: str, value: Any, old: str) -> str:
        spelled = {json.loads(token): token for token in _JSON_STRING.findall(old)}
        lines = [code] if isinstance(value, str) else lines_of(code)
        tokens = [spelled.get(line) or json.dumps(line, ensure_ascii=self._json.isascii()) for line in lines]
        opening, *between, closing = _JSON_STRING.split(old)
        return opening + (between[0] if between else "," + opening[1:]).join(tokens) + closing
