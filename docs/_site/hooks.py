"""MkDocs hooks that give the site the repository's own layout, so that one relative link works in both.

A linked file that a browser wouldn't show becomes a page: a notebook with its outputs, a module that
docs/api.md lists as its reference, and any other as a listing.
"""

import fnmatch
import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from nbconvert import MarkdownExporter

ROOT = Path(__file__).parents[2]
_PAGES = ("README.md", "CHANGELOG.md", "docs/*.md", "migration_guides/*.md")
_SHOWN = {".md", ".png", ".jpg", ".svg", ".gif", ".html", ".css"}
_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[)#])")
_MODULE = re.compile(r"^\| \[`([\w.]+)`\]\(\.\./(.+?)\)", re.MULTILINE)


def modules() -> dict[str, str]:
    """The name of each module in the API reference, by its file."""
    return {path: name for name, path in _MODULE.findall(_read("docs/api.md"))}


def _read(path: str) -> str:
    return (ROOT / path).read_text(encoding="utf-8")


def _page_for(path: str) -> str:
    if (ROOT / path).is_dir():
        return f"{path}/README.md" if (ROOT / path / "README.md").exists() else f"{path}/files.md"
    if Path(path).suffix in _SHOWN or not (ROOT / path).is_file():
        return path
    name = modules().get(path)
    return f"{path.split('/')[0]}/{name}.api.md" if name else f"{path}.md"


def _relink(text: str, page: str, new_target: Callable[[str], str]) -> str:
    folder = posixpath.dirname(page) or "."

    def replace(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(folder, link[0]))
        changed = new_target(target)
        return link[0] if changed == target else posixpath.relpath(changed, folder)

    return _LINK.sub(replace, text)


def _files_for(path: str, config: MkDocsConfig) -> list[File]:
    page, source = _page_for(path), ROOT / path
    if not source.exists() or (page.endswith("/README.md") and source.is_dir()):
        return []
    if page == path:
        return [File(path, str(ROOT), config.site_dir, config.use_directory_urls)]
    pictures: dict[str, str | bytes] = {}
    if source.is_dir():
        names = sorted(child.name for child in source.iterdir() if child.name[0] not in "._")
        text = f"# {path}\n\n" + "".join(f"- `{name}`\n" for name in names)
    elif source.suffix == ".ipynb":
        text, made = MarkdownExporter().from_filename(str(source), {"output_files_dir": source.stem})
        pictures = {f"{posixpath.dirname(path)}/{name}": data for name, data in made["outputs"].items()}
    elif name := modules().get(path):
        text = f"---\ntitle: {name.removeprefix('datarax_compat.')}\n---\n# {name}\n\n::: {name}\n"
    else:
        text = f"# {path}\n\n````{'python' if source.suffix == '.py' else 'text'}\n{_read(path)}\n````\n"
    return [File.generated(config, uri, content=data) for uri, data in (pictures | {page: text}).items()]


def _expand(entries: list[Any], unplaced: list[str]) -> list[Any]:
    nav: list[Any] = []
    for entry in entries:
        if isinstance(entry, str):
            matches = fnmatch.filter(unplaced, entry)
            unplaced[:] = [page for page in unplaced if page not in matches]
            nav += matches
        else:
            nav.append({k: v if isinstance(v, str) else _expand(v, unplaced) for k, v in entry.items()})
    return nav


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = [path.relative_to(ROOT).as_posix() for pattern in _PAGES for path in sorted(ROOT.glob(pattern))]
    wanted = dict.fromkeys([*pages, *config.extra_css])
    for page in pages:
        _relink(_read(page), page, lambda target: wanted.setdefault(target) or target)
    theme = [file for file in files if file.src_dir != config.docs_dir]
    ours = [file for path in wanted for file in _files_for(path, config)]
    config.nav = _expand(config.nav or [], [file.src_uri for file in ours if file.is_documentation_page()])
    return Files(theme + ours)


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    return markdown if page.file.generated_by else _relink(markdown, page.file.src_uri, _page_for)
