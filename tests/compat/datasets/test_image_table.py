"""`ImageTable`, on tables as programs and spreadsheets save them."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from datarax_compat import datasets
from datarax_compat.utils.data import DataLoader
from tests.compat.datasets.files import assert_same, write
from tests.compat.datasets.test_shards import TRAIN, epoch
from tests.native.sources.shards.writers import encoded


def table_of(folder, content, **options):
    return datasets.ImageTable(write(folder / "labels.csv", content), **options)


def labels_of(folder, *cells, separator=",", **options):
    rows = [f'{n}.jpg{separator}"{cell}"' for n, cell in enumerate(cells)]
    return table_of(folder, "\n".join([f"path{separator}label", *rows]), **options)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_table_gives_an_image_folders_whole_batches(tmp_path, form):
    paths = [f"{n:02}/a.jpg" for n in range(12)]
    for n, path in enumerate(paths):
        write(tmp_path / "photos" / path, encoded(n))
    write(tmp_path / "a.csv", "n,file\n" + "".join(f"{n},{path}\n" for n, path in enumerate(paths)))
    pq.write_table(pa.table({"file": paths, "n": range(12)}), tmp_path / "a.parquet")
    table = datasets.ImageTable(tmp_path / f"a.{form}", tmp_path / "photos", "file", "n", TRAIN)
    assert (table.targets, table.classes) == (list(range(12)), [])
    assert_same(
        epoch(table, shuffle=True), epoch(datasets.ImageFolder(tmp_path / "photos", TRAIN), shuffle=True)
    )
    assert DataLoader(table, 4).explain().way == "whole batches"


@pytest.mark.parametrize(
    "content",
    [
        "path,label\né/a.jpg,10\nb.jpg,2",
        "\ufeffPath;Label;\r\né/a.jpg;10,00;\r\n;;\r\nb.jpg;2,00;\r\n".encode(),
        "path\tlabel\r\né\\a.jpg\t10\r\nb.jpg\t2\r\n".encode("utf-16"),
        'sep=,\nPhotos of 2024,\n\n,"label", path \n0,10.0, "é/a.jpg"\n1, 02 ,b.jpg\n\n',
        "path,label\ré/a.jpg,1E+01\rpath,label\rb.jpg,2\r".encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    samples = table_of(tmp_path, content).samples
    assert repr(samples) == repr([(f"{tmp_path}/é/a.jpg", 10), (f"{tmp_path}/b.jpg", 2)])


def test_text_gives_classes_and_fractions_give_floats(tmp_path):
    table = labels_of(tmp_path, "dog", "cat", "NA", "747")
    assert (table.classes, table.targets) == (["747", "NA", "cat", "dog"], [3, 2, 1, 0])
    assert labels_of(tmp_path, "dog", "747", classes=table.classes).targets == [3, 0]
    assert labels_of(tmp_path, "é", "e\u0301", "z").targets == [1, 1, 0]
    assert labels_of(tmp_path, "a", "A", classes=["a", "A"]).targets == [0, 1]
    assert repr(labels_of(tmp_path, "1", "2.125").targets) == "[1.0, 2.125]"
    assert labels_of(tmp_path, "0,5", "2,125", separator=";").targets == [0.5, 2.125]
    assert table_of(tmp_path, "path,x,y\na.jpg,1,.5", target=("y", "x")).targets == [(0.5, 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,label\na,1\n\nb,\n", "row 4: 'label' is empty"),
        ("path,label\na,cat\nb\n", "row 3: 'label' is empty"),
        ("path,label\n,1\n", "row 2: 'path' is empty"),
        ("path,label\na,0\nb,1\nc,n/a\n", "row 4: 'label' is 'n/a', among numbers"),
        ("path,label\na,cat\nb,#N/A\n", "row 3: 'label' is the failed formula"),
        ("path,label\na,5%\nb,7%\n", "row 2: 'label' is '5%'"),
        ('path,label\na,"1,250"\n', "row 2: .* may mark thousands"),
        ("path;label\na;1.250\n", "row 2: .* may mark thousands"),
        ("path,label\na,0,5\n", "row 2: there are 3 cells under 2 headings"),
        ('path,label\na,"cat\nb,dog\n', "row 2: .*quote"),
        ("file;class\na;1\n", r"no header with the columns 'path', 'label'.*\['file', 'class'\]"),
        ("path,label,label\na,1,2\n", "2 columns called 'label'"),
        ("path,label\n", "no rows"),
        ("path,label\na.jpg,1\nTotal,1\n", "row 3: 'path' is 'Total', which is no file"),
        ("path,label\na,cat\nb,dog\nc,Cat.\n", "row 4: 'label' is 'Cat.', and an earlier row has 'cat'"),
        ("path,label\né,1\n".encode("cp1252"), "not UTF-8"),
        (b"PK\3\4", "is a workbook"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, content, message):
    with pytest.raises(ValueError, match=rf"labels\.csv.*{message}"):
        table_of(tmp_path, content)


def test_a_label_outside_the_classes_and_a_null_are_named(tmp_path):
    with pytest.raises(ValueError, match="row 3: 'label' is 'cow', which is not among classes"):
        labels_of(tmp_path, "cat", "cow", classes=["cat", "dog"])
    pq.write_table(pa.table({"path": ["a", "b"], "label": [1, None]}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="row 2: 'label' is empty"):
        datasets.ImageTable(tmp_path / "a.parquet")
