"""Writes `tfds/` with TensorFlow Datasets, and beside it what TensorFlow reads back. Run it by hand.

TensorFlow is too large to install for the tests, so the files are kept.
"""

import io
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image


def main():
    import tensorflow as tf
    import tensorflow_datasets as tfds

    class Tiny(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            kinds = {
                "image": tfds.features.Image(encoding_format="png"),
                "label": tfds.features.ClassLabel(num_classes=300),
                "text": tfds.features.Text(),
                "weight": np.float32,
                "objects": tfds.features.Sequence({"id": np.int64}),
            }
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(kinds))

        def _split_generators(self, manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for n in range(6):
                image = np.random.default_rng(n).integers(0, 256, (4 + n, 5, 3), np.uint8)
                objects = [{"id": -(2**40) * each} for each in range(n % 3)]
                yield (
                    n,
                    {
                        "image": image,
                        "label": n * 50,
                        "text": f"café {n}",
                        "weight": n / 4,
                        "objects": objects,
                    },
                )

    folder = Path(__file__).with_name("tfds")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        Tiny(data_dir=scratch).download_and_prepare(
            download_config=tfds.download.DownloadConfig(num_shards=2)
        )
        paths = [shutil.copy(path, folder) for path in sorted(Path(scratch).rglob("*.tfrecord-*"))]
    samples = []
    for record in tf.data.TFRecordDataset(paths):
        fields = tf.train.Example.FromString(record.numpy()).features.feature
        pixels = np.asarray(Image.open(io.BytesIO(fields["image"].bytes_list.value[0])))
        target = [
            fields["label"].int64_list.value[0],
            fields["text"].bytes_list.value[0].decode(),
            fields["weight"].float_list.value[0],
            list(fields["objects/id"].int64_list.value),
        ]
        samples.append({"pixels": pixels.tobytes().hex(), "target": target})
    (folder / "expected.json").write_text(json.dumps(samples, indent=1) + "\n")


if __name__ == "__main__":
    main()
