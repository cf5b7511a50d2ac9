import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from datarax_compat._cli.comparing import compare
from datarax_compat.preview._values import leaves_of
from datarax_compat.transforms import ColorJitter
from tests.images import photo

pytestmark = pytest.mark.usefixtures("photos")

DATA = """
    import random
    import numpy as np
    import torch
    from torchvision import datasets, transforms as T

    def shift(image):
        return image + random.random() + np.random.rand()

    jitter = T.RandomApply([T.ColorJitter(0.4)], p=1)
    chain = T.Compose([T.RandomResizedCrop(24), jitter, T.ToTensor(), shift, T.Normalize([0.5], [0.2])])
    photos = datasets.ImageFolder("photos", chain)

    def make(size=4):
        torch.manual_seed(7)
        return torch.utils.data.DataLoader(photos, size, shuffle=True)
"""


@pytest.fixture
def faulty_jitter(monkeypatch):
    monkeypatch.setattr(
        ColorJitter, "forward", lambda self, image, real=ColorJitter.forward: real(self, image).rotate(9)
    )


def test_a_project_with_a_model_local_imports_and_workers_matches_and_is_timed(project, command):
    project(
        train="""
            import torch
            from torch.utils.data import DataLoader
            from kit import Photos

            class Eager(DataLoader):
                def __iter__(self):
                    batches, self.ahead = getattr(self, "ahead", None), None
                    return batches or super().__iter__()

            print("hello from the script")
            loader = Eager(Photos(), 2, shuffle=True, num_workers=2)
            loader.ahead = iter(loader)
            model = torch.nn.Linear(2, 2)
            for x, y in loader:
                raise SystemExit("trained")
        """,
        kit__slash____init__="from .sets import Photos",
        kit__slash__sets="""
            from pathlib import Path
            from torchvision import datasets, transforms

            class Photos(datasets.ImageFolder):
                def __init__(self):
                    chain = transforms.Compose([transforms.RandomCrop(16), transforms.ToTensor()])
                    super().__init__(Path(__file__).parents[1] / "photos", chain)

                def __getitem__(self, index):
                    from .late import noisy
                    image, label = super().__getitem__(index)
                    return noisy(image), label
        """,
        kit__slash__late="import torch\ndef noisy(x):\n    return x + torch.rand_like(x)\n",
    )
    before = {path: path.read_bytes() for path in Path().rglob("*.py")}
    status, output = command("check", "train.py:loader", "--seconds", "0.05")
    assert status == 0, output
    assert "Warning" not in output
    assert "hello from the script" in output
    assert "num_workers=2. The script was run up to its loop at line 14." in output
    assert re.search(r"batch\[0\] +\(2, 3, 16, 16\) float32 +equal +mean under 0.5 levels +ok", output)
    assert re.search(r"batch\[1\] +\(2,\) int64 +equal +exact +ok", output)
    assert re.search(r"Speed: torch [\d.,]+ batches/s, datarax_compat [\d.,]+ batches/s.*\n.*warm-up", output)
    assert {path: path.read_bytes() for path in Path().rglob("*.py")} == before


@pytest.mark.parametrize("name", ["make", "make(size=3)", "[make()][0]"])
def test_every_generator_is_seeded_alike(project, command, one_process, name):
    project(data=DATA)
    status, output = command("check", f"data.py:{name}", "--seconds", "0", "--seed", "3")
    assert status == 0
    assert "The batches match. Their values are identical." in output
    assert "Speed" not in output


def test_a_mismatch_names_the_first_transform_that_differs(project, command, one_process, faulty_jitter):
    project(data=DATA)
    status, output = command("check", "data.py:make", "--seconds", "0")
    assert status == 1
    assert re.search(r"batch\[0\] .* mean [\d.]+ levels, at most .* DIFFERS\nbatch\[1\] .* ok", output)
    assert re.search(
        r"first transform that differs: ColorJitter\(.*\), at Compose\[1\] > RandomApply\[0\]", output
    )


OURS = "'compat' in T.__name__"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            f"chain.transforms[3] = lambda x: x + ({OURS})",
            "first transform that differs: <lambda>, at Compose[3]",
        ),
        (f"chain.transforms += [T.Pad(0)] * ({OURS})", None),
        (f"chain.transforms[0] = T.Resize((9, 9)) if {OURS} else T.CenterCrop(9)", "torch ran CenterCrop"),
        (f"photos.samples = photos.samples[::-1 if {OURS} else 1]", "The input of RandomResizedCrop"),
        (f"photos.samples = [(path, int({OURS})) for path, _ in photos.samples]", "No transform differs"),
        (
            "torch.manual_seed(0); torch.nn.Linear(9, 9)\n"
            "    photos = torch.utils.data.random_split(photos, [4, 4])[0]",
            "Give it a generator=",
        ),
        (f"make = lambda: torch.utils.data.DataLoader(range(2 + ({OURS})))", "3 for 2"),
    ],
)
def test_each_kind_of_cause_is_told_apart(project, command, one_process, change, message):
    project(data=f"{DATA}\n    {change}\n")
    status, output = command("check", "data.py:make", "--seconds", "0")
    assert status == (message is not None)
    assert (message or "match") in output


@pytest.mark.parametrize(
    ("target", "code", "message"),
    [
        ("data", "", "Expected FILE.py or FILE.py:NAME"),
        ("gone.py:x", "", "gone.py doesn't exist"),
        ("data.py:a b", "", "neither a name nor an expression"),
        ("data.py:loader", "", "no loader at its top level. It has: shift, chain, photos, make"),
        ("data.py:shift", "", "shift needs arguments: (image)"),
        ("data.py:photos", "", "is of type ImageFolder, not DataLoader"),
        ("data.py:two", "two = lambda: (make(), make())", "'data.py:two()[0]'"),
        (
            "data.py:make",
            "photos.samples = photos.samples[:0]; make = lambda: torch.utils.data.DataLoader(photos)",
            "no batches",
        ),
        ("data.py:make", "1 / 0", 'under torch failed:\nTraceback (most recent call last):\n  File "'),
        ("data.py:make", "x = (", "SyntaxError"),
        ("data.py:make", "import datarax_compat as torch", "is ported already"),
        (
            "data.py:make",
            "chain.transforms.append(lambda x: x + torch.fft.fft(torch.ones(1).resolve_neg()).real)",
            "data.py:17: torch.fft.fft has no",
        ),
    ],
)
def test_what_can_not_be_checked_says_why(project, command, one_process, target, code, message):
    project(data=f"{DATA}\n    {code}\n")
    status, output = command("check", target, "--seconds", "0")
    assert status == 2
    assert message in output


IMAGES = np.stack([photo(20, 30).transpose(2, 0, 1)] * 2).astype(np.float32)
MASKS = np.zeros((2, 40, 50), np.int64)


def changed(array, count, by):
    array = array.copy()
    array.flat[:count] += by
    return array


@pytest.mark.parametrize(
    ("theirs", "ours", "matches"),
    [
        *[(IMAGES * scale, (IMAGES + 0.4) * scale, True) for scale in (1, 1 / 255, 1 / 57)],
        *[(IMAGES * scale, (IMAGES + 0.6) * scale, False) for scale in (1, 1 / 255, 1 / 57)],
        (IMAGES, changed(IMAGES, 1, np.nan), False),
        (changed(IMAGES, 1, np.nan), changed(IMAGES, 1, np.nan), True),
        (IMAGES, IMAGES[:1], False),
        (IMAGES, IMAGES.astype(np.float16), False),
        (MASKS, changed(MASKS, 4, 1).astype(np.int32), True),
        (MASKS, changed(MASKS, 5, 1), False),
        (MASKS[:, None].astype(np.uint8), changed(MASKS[:, None], 100, 1).astype(np.uint8), False),
        (np.arange(5000), changed(np.arange(5000), 1, 1), False),
        (np.array([1 / 3]), np.float32([1 / 3]), True),
        ({"boxes": np.ones((2, 9, 4))}, {"boxes": changed(np.ones((2, 9, 4)), 1, 0.001)}, False),
        (["a", None], ["b", None], False),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ([[np.zeros((0, 4))]], [[np.zeros((0, 4))]], True),
    ],
)
def test_each_kind_of_field_has_its_tolerance(theirs, ours, matches):
    fields = compare([leaves_of(theirs)], [leaves_of(ours)])
    assert all(field.first_bad is None for field in fields) == matches


def test_the_report_shows_the_images_in_a_browser_and_keeps_names_as_text(
    project, command, one_process, faulty_jitter
):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        pytest.skip("there is no Chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    key, name = "<img src=x onerror=document.title=1>", "<b>é&amp;.py"
    project(
        **{name[:-3]: f"{DATA}\n    collate = lambda rows: {{{key!r}: torch.stack([x for x, _ in rows])}}"}
    )
    target = f"{name}:torch.utils.data.DataLoader(photos, 4, collate_fn=collate)"
    assert command("check", target, "--seconds", "0", "--report", "report.html")[0] == 1
    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--disable-gpu",
    ]
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(
            executable_path=browser, args=flags, chromium_sandbox=not is_root
        ).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("report.html").absolute().as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert page.title() == f"{target}: Mismatch, from batch 0 on."
        assert page.inner_text("h1") == target
        assert page.inner_text("tr.mismatch td") == f"batch[{key!r}]"
        assert page.locator("b, script").count() == 0
        assert "ColorJitter(brightness=(0.6, 1.4)" in page.inner_text("body")
        assert page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)") == [176] * 15
        left, right = (
            page.locator(f"img[alt={side}]").last.bounding_box() for side in ("torch", "datarax_compat")
        )
        assert left["y"] == right["y"]
        assert left["x"] + left["width"] <= right["x"]
        page.set_viewport_size({"width": 700, "height": 600})
        assert page.evaluate("document.documentElement.scrollWidth") <= 700
