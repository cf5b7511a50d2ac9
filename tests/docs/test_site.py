import html
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torchvision.transforms.v2
from PIL import Image

from docs._site import classes, compatibility, gallery
from tests.images import difference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("migration_guides/*.md")]
STALE = "Run `python -m docs._site`, and commit what it writes."


def read(path):
    return path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """The site's folder, and the finished command."""
    pytest.importorskip("mkdocstrings")
    site = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", site]
    return site, subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)


def test_the_site_builds_with_no_broken_link(build):
    assert build[1].returncode == 0, build[1].stderr


def test_the_home_page_leads_to_every_page_and_tutorial(build):
    home = read(build[0] / "index.html")
    pages = [
        str(page.relative_to(ROOT).with_suffix(".html")).replace("README", "index") for page in PAGES[1:]
    ]
    tutorials = [f"{path.relative_to(ROOT)}.html" for path in ROOT.glob("examples/tutorials/*.ipynb")]
    assert [page for page in pages + tutorials if f'href="{page}"' not in home] == []
    assert tutorials and all("<img" in read(build[0] / page) for page in tutorials)


def test_the_api_reference_has_every_public_name(build):
    modules = re.findall(r"^\| \[`([\w.]+)`\]", read(ROOT / "docs" / "api.md"), re.MULTILINE)
    missing = []
    for module in modules:
        page = html.unescape(read(build[0] / module.partition(".")[0] / f"{module}.api.html"))
        names = vars(importlib.import_module(module))
        public = [name for name in names["__all__"] if callable(names[name])]
        missing += [f"{module}.{name}" for name in public if f'id="{module}.{name}"' not in page]
    assert "native" in modules and missing == []


def test_links_work_in_the_repository_too():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)[)#]", read(page))]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_compatibility_table_is_current():
    assert read(ROOT / "docs" / "compatibility.md") == compatibility.page(), STALE


def test_the_table_of_operators_is_current():
    page = read(ROOT / "docs" / "operators.md")
    assert page == classes.with_operators(page), STALE


def test_the_compatibility_table_has_each_of_torchvisions_transforms():
    rows = re.findall(
        r"^\| `(\w+)` \| (yes|-) \| (yes|-) \|", read(ROOT / "docs/compatibility.md"), re.MULTILINE
    )
    for column, module in enumerate([torchvision.transforms, torchvision.transforms.v2], 1):
        names = {name for name, value in vars(module).items() if isinstance(value, type)}
        expected = names - {"AutoAugmentPolicy", "InterpolationMode", "Transform"}
        assert {row[0] for row in rows if row[column] == "yes"} == expected


def test_the_gallery_is_current():
    # Averages over blocks hide JPEG's losses and the font's version, but not a changed tile.
    with Image.open(ROOT / "docs" / "gallery.jpg") as committed:
        assert difference(committed.reduce(32), gallery.picture().reduce(32)).max() <= 8, STALE
