"""The datasets of evaluation suites and of torchvision's references, against torchvision's."""

import gzip
import json
import pickle
import sys

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import torchvision.datasets as reference

from datarax_compat import datasets
from tests.compat.datasets.files import (
    assert_reads_every_spelling,
    assert_same,
    assert_same_dataset,
    assert_whole_batches_are_the_samples,
    drive_of,
    md5,
    members_of,
    publish,
    subclass,
    tar_of,
    write,
    write_image,
    zip_of,
)
from tests.images import noise

KITTI = "Kitti/raw/training/label_2/000001.txt"
WIDER = "widerface/wider_face_split/wider_face_train_bbx_gt.txt"
CLEVR = "clevr/CLEVR_v1.0/scenes/CLEVR_train_scenes.json"
PATCHES = "pcam/camelyonpatch_level_2_split_valid"


def write_images(folder, *names):
    for seed, name in enumerate(names):
        write_image(folder / name, seed, "L" if seed == 1 else "RGB")


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "data"
    write_images(root / "country211", "train/FR/1.jpg", "train/AD/2.jpg", "valid/AD/3.jpg")
    write_images(root / "rendered-sst2/valid", "positive/1.png", "negative/2.png", "negative/3.jpg")

    write_images(root / "clevr/CLEVR_v1.0/images", "train/b.png", "train/a.png", "test/c.png")
    scenes = [
        {"image_filename": name, "objects": [{}] * count} for name, count in [("b.png", 3), ("a.png", 9)]
    ]
    write(root / CLEVR, json.dumps({"scenes": scenes}, indent=1))

    write_images(root / "flickr", "12_aa.jpg", "7_bb.jpg")
    write(root / "30k.txt", '7_bb.jpg#0\tA café .\n12_aa.jpg#0\tOne\u2028dog\n7_bb.jpg#1\tA "bar" #2\n')
    link = '<tr><td><a href="x">http://photos.example/me/{}/</a></td></tr>\n'.format
    rows = [link(7), "<ul><li> Cats &amp; dogs\n<li>Pets</ul>", "<td>Image Not Found</td><ul><li>Gone</ul>"]
    write(root / "8k.html", f"<a>Home</a><table>{''.join(rows)}{link(12)}<ul><li>A hill</li></ul></table>")

    taxa = ["00000_Plantae_B_C_D_E_F_g", "00001_Animalia_H_C_I_J_K_l", "00002_Plantae_B_M_N_O_P_q"]
    write_images(root / "2021_train", *(f"{name}/{photo}.jpg" for name in taxa for photo in "ba"))
    write_images(root / "2018", "Plantae/0/a.jpg", "Aves/2/b.jpg", "Aves/1/c.jpg")
    write_images(root / "2017", "Plantae/Acer/a.jpg", "Aves/Pica/b.jpg", "Aves/Anas/c.jpg")

    write_images(
        root / "Kitti/raw", *(f"training/image_2/00000{n}.png" for n in (1, 2)), "testing/image_2/3.png"
    )
    car = "Car 0.5 1 -1.5 1.25 2 8.5 7 1.6 1.7 3.6 -0.6 1.7 46.7 -1.59"
    write(root / KITTI, f"{car}\n{car.replace('Car', 'DontCare').replace(' 1 ', ' -1 ')} 0.9\n")
    write(root / KITTI.replace("1.txt", "2.txt"), f"{car}\n")

    write_images(
        root / "widerface", *(f"WIDER_{name}.jpg" for name in ("train/images/0/a", "train/images/0/b"))
    )
    write_images(root / "widerface", "WIDER_test/images/c.jpg", "WIDER_val/images/d.jpg")
    write(
        root / WIDER,
        "0/a.jpg\n2\n1 2 3 4 0 1 2 3 4 5 \n2 2 5 5 1 0 0 0 1 0 \n0/b.jpg\n0\n" + "0 " * 10 + "\n",
    )
    write(root / "widerface/wider_face_split/wider_face_test_filelist.txt", "c.jpg\n")

    write_images(root / "sbd/img", "a.jpg")
    write(root / "sbd/train.txt", "a\n")
    write(root / "sbd/cls/a.mat", "")
    edges = np.empty((20, 1), object)
    for label in range(20):
        edges[label, 0] = scipy.sparse.csc_matrix(noise(9, 12, 1, seed=label)[..., 0] > 200)
    truth = {"Boundaries": edges, "Segmentation": noise(9, 12, 1)[..., 0] % 21}
    scipy.io.savemat(root / "sbd/cls/a.mat", {"GTcls": truth})

    (root / "pcam").mkdir()
    patches = {"x": np.stack([noise(6, 6, seed=seed) for seed in range(3)]), "y": np.uint8([1, 0, 1])}
    for key, values in patches.items():
        with h5py.File(root / f"{PATCHES}_{key}.h5", "w") as file:
            file[key] = values if key == "x" else values.reshape(3, 1, 1, 1)
    return root


CASES = {
    "Country211": lambda m, root: m.Country211(root, "train", np.array, hex),
    "RenderedSST2": lambda m, root: m.RenderedSST2(root, "val"),
    "CLEVR": lambda m, root: m.CLEVRClassification(root),
    "CLEVR's test set": lambda m, root: m.CLEVRClassification(root, "test", loader=str),
    "Flickr30k": lambda m, root: m.Flickr30k(root / "flickr", str(root / "30k.txt")),
    "Flickr8k": lambda m, root: m.Flickr8k(str(root / "flickr"), str(root / "8k.html"), np.array, len),
    "INaturalist 2021": lambda m, root: m.INaturalist(root, target_type=["kingdom", "full", "class"]),
    "INaturalist 2018": lambda m, root: m.INaturalist(root, "2018", "super", loader=str),
    "INaturalist 2017": lambda m, root: m.INaturalist(root, "2017", ["super", "full"]),
    "Kitti": lambda m, root: m.Kitti(root, transform=np.array),
    "Kitti's test set": lambda m, root: m.Kitti(root, train=False),
    "WIDERFace": lambda m, root: m.WIDERFace(root),
    "WIDERFace's test set": lambda m, root: m.WIDERFace(root, "test", np.array, repr),
    "SBD's masks": lambda m, root: m.SBDataset(root / "sbd", mode="segmentation"),
    "SBD's boundaries": lambda m, root: m.SBDataset(root / "sbd"),
    "PCAM": lambda m, root: m.PCAM(root, "val", np.array, hex),
}


@pytest.mark.parametrize("case", CASES)
def test_it_matches_torchvision_and_can_be_pickled(root, case):
    ours = pickle.loads(pickle.dumps(CASES[case](datasets, root)))
    assert_same_dataset(ours, CASES[case](reference, root))
    with pytest.raises(IndexError):
        ours[len(ours)]


@pytest.mark.parametrize("case", ["RenderedSST2", "CLEVR"])
def test_whole_batches_are_the_samples(root, case):
    assert_whole_batches_are_the_samples(CASES[case](datasets, root))


@pytest.mark.parametrize("kind", ["fer", "icml", "train"])
@pytest.mark.parametrize("split", ["train", "test"])
def test_fer2013_matches_torchvision_from_each_of_its_files(tmp_path, kind, split):
    faces = [" ".join(map(str, noise(48, 48, 1, seed=seed).ravel())) for seed in range(3)]
    rows = list(zip("605", faces, ["PublicTest", "Training", "PrivateTest"], strict=True))
    tables = {
        "fer": ["emotion,pixels,Usage", *map(",".join, rows)],
        "icml": ["emotion, Usage, pixels", *(f"{label},{use},{face}" for label, face, use in rows)],
        "train": ["emotion,pixels", *(f'{label},"{face}"' for label, face, _ in rows)],
        "test": ["pixels", *faces],
    }
    resources = dict(reference.FER2013._RESOURCES)
    for each in {kind, "train", "test"}:
        path = write(tmp_path / "fer2013" / resources[each][0], "\n".join(tables[each]))
        resources[each] = path.name, md5(path)
    classes = (subclass(module.FER2013, {"_RESOURCES": resources}) for module in (datasets, reference))
    assert_same_dataset(*(cls(tmp_path, split) for cls in classes))
    with pytest.raises(RuntimeError, match="has the MD5"):
        datasets.FER2013(tmp_path, split)


def test_inaturalist_names_its_categories(root):
    ours, theirs = datasets.INaturalist(root), reference.INaturalist(root)
    for kind in ("full", "kingdom", "genus"):
        assert ours.category_name(kind, 1) == theirs.category_name(kind, 1)
    for arguments in (("super", 0), ("kingdom", 2), ("kingdom", -1)):
        with pytest.raises(ValueError, match="category_"):
            ours.category_name(*arguments)


@pytest.mark.parametrize(
    ("name", "arguments", "keys"),
    [
        ("Kitti", {}, None),
        ("Kitti", {}, "all"),
        ("Kitti", {"train": False}, None),
        ("WIDERFace", {}, None),
        ("WIDERFace", {}, ["bbox", "pose"]),
        ("WIDERFace", {"split": "test"}, None),
        ("SBDataset", {"mode": "segmentation"}, None),
    ],
)
def test_the_wrapper_matches_torchvisions(root, name, arguments, keys):
    place = root / "sbd" if name == "SBDataset" else root
    ours, theirs = (
        module.wrap_dataset_for_transforms_v2(getattr(module, name)(place, **arguments), keys)
        for module in (datasets, reference)
    )
    assert_same(list(pickle.loads(pickle.dumps(ours))), list(theirs))


def test_the_wrapper_takes_a_scene_with_no_objects_and_refuses_boundaries(root):
    write(root / KITTI, "")
    targets = [target for _, target in datasets.wrap_dataset_for_transforms_v2(datasets.Kitti(root))]
    assert sorted(target["boxes"].shape for target in targets) == [(0, 4), (1, 4)]
    with pytest.raises(RuntimeError, match="mode='segmentation'"):
        datasets.wrap_dataset_for_transforms_v2(datasets.SBDataset(root / "sbd"))


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("Kitti", KITTI),
        ("WIDERFace", WIDER),
        ("CLEVR", CLEVR),
        ("Flickr30k", "30k.txt"),
        ("Flickr8k", "8k.html"),
        ("SBD's masks", "sbd/train.txt"),
    ],
)
def test_text_reads_the_same_however_saved(root, case, name):
    assert_reads_every_spelling(root / name, lambda: list(CASES[case](datasets, root)))


@pytest.mark.parametrize(
    ("case", "name", "content", "message"),
    [
        ("Kitti", KITTI, "\nCar 0 0 1 2", r"000001\.txt, line 2: expected a type and 14"),
        ("WIDERFace", WIDER, "0/a.jpg\n1\n1 2 3\n", r"gt\.txt, line 3: expected a face's"),
        ("WIDERFace", WIDER, "0/a.jpg\n0/b.jpg\n", "line 2: expected the number of faces"),
        ("WIDERFace", WIDER, "0/a.jpg\n2\n" + "0 " * 10, "ends among the faces of 0/a.jpg"),
        ("CLEVR", CLEVR, '{"scenes": []}', "no scene for a.png"),
        ("CLEVR", CLEVR, "[]", 'must list "scenes"'),
        ("Flickr30k", "30k.txt", "image,caption\n", r"30k\.txt, line 1: expected a name"),
        ("Flickr8k", "8k.html", "7_bb.jpg#0\tA cat\n", "no HTML table"),
        ("Flickr8k", "8k.html", "<table><a>me/9/</a>", r"lists 9_\*\.jpg"),
        ("INaturalist 2021", "2021_train/00004_A_B_C_D_E_F_g/a.jpg", "", "species 3 in"),
        ("INaturalist 2021", "2021_train/notes.txt", "", "notes.txt is not named for"),
        ("INaturalist 2018", "2018/Fungi/1/a.jpg", "", "species 2 in"),
        ("SBD's masks", "sbd/cls/a.mat", "x", r"cls/a\.mat"),
        ("PCAM", f"{PATCHES}_y.h5", "x", r"valid_y\.h5"),
    ],
)
def test_a_bad_file_is_named(root, case, name, content, message):
    write(root / name, content)
    with pytest.raises(Exception, match=message):
        list(CASES[case](datasets, root))


@pytest.mark.parametrize(
    ("name", "folder", "split"),
    [("Country211", "country211", "train"), ("RenderedSST2", "rendered-sst2", "val")],
)
def test_an_archive_of_folders_is_downloaded_once(root, tmp_path, server, name, folder, split):
    members = {f"{folder}/{path}": data for path, data in members_of(root / folder).items()}
    url, checksum = publish(server, "a.tgz", tar_of(members, "gz"))
    cls = subclass(getattr(datasets, name), {"_URL": url, "_MD5": checksum})
    for _ in range(2):
        assert_same(list(cls(tmp_path / "new", split, download=True)), list(cls(root, split)))
    assert server.requests == ["a.tgz"]


def test_the_other_downloads_give_the_files_once(root, tmp_path, server, monkeypatch):
    def below(start, folder):
        return {f"{start}/{path}": data for path, data in members_of(folder).items()}

    clevr = dict(zip(("_URL", "_MD5"), publish(server, "c.zip", zip_of(root / "clevr")), strict=True))
    publish(server, "k.zip", zip_of(root / "Kitti/raw"))
    url, checksum = publish(server, "train.tar.gz", tar_of(below("train", root / "2021_train"), "gz"))
    monkeypatch.setitem(datasets.inaturalist.DATASET_URLS, "2021_train", url)
    monkeypatch.setitem(datasets.inaturalist.DATASET_MD5, "2021_train", checksum)
    for name in ("sbd/val.txt", "sbd/inst/a.mat"):
        write(root / name, "a\n")
    benchmark = publish(server, "b.tgz", tar_of(below("benchmark_RELEASE/dataset", root / "sbd"), "gz"))
    keys = "url", "md5", "voc_train_url", "voc_split_md5"
    sbd = dict(zip(keys, benchmark + publish(server, "noval.txt", b"a\n"), strict=True))
    write(root / "sbd/train_noval.txt", "a\n")
    drive = {key: gzip.compress((root / f"{PATCHES}_{key}.h5").read_bytes()) for key in "xy"}
    drive["faces"] = zip_of(below("WIDER_train", root / "widerface/WIDER_train"))
    monkeypatch.setitem(sys.modules, "gdown", drive_of(drive))
    patches = {kind: (file[0], file[0][-4], None) for kind, file in datasets.PCAM._FILES["val"].items()}
    lists = publish(
        server, "lists.zip", zip_of(below("wider_face_split", root / "widerface/wider_face_split"))
    )
    wider = {"FILE_LIST": [("faces", None, "WIDER_train.zip")], "ANNOTATIONS_FILE": (*lists, "lists.zip")}
    for name, attributes, place, arguments in [
        ("CLEVRClassification", clevr, "", ()),
        ("Kitti", {"data_url": server.url, "resources": ["k.zip"]}, "", (False,)),
        ("INaturalist", {}, "", ()),
        ("SBDataset", sbd, "sbd", ("train_noval",)),
        ("PCAM", {"_FILES": {"val": patches}}, "", ("val",)),
        ("WIDERFace", wider, "", ()),
    ]:
        cls = subclass(getattr(datasets, name), attributes)
        for _ in range(2):
            new, old = cls(tmp_path / "new" / place, *arguments, download=True), cls(root / place, *arguments)
            assert len(new) == len(old)
            assert_same(new[-1][1], old[-1][1])
    assert sorted(server.requests) == sorted(server.files)
