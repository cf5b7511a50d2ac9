"""`datarax-compat preview`."""

import contextlib
from pathlib import Path

from PIL import Image

from datarax_compat._cli.errors import CommandError, blaming, require_folder_of
from datarax_compat._cli.stand_in import StandIns
from datarax_compat._cli.subprocess_runner import Remote
from datarax_compat._cli.targets import Target
from datarax_compat.preview._preview import preview, seeded


def run(
    target: str,
    arguments: list[str],
    loader: int | None,
    images: list[Path] | None,
    count: int | None,
    seed: int,
    output: Path,
) -> int:
    found, output = Target(target, arguments, loader), output.absolute()
    require_folder_of(output)
    if Image.registered_extensions().get(output.suffix.lower()) not in Image.SAVE:
        raise CommandError(f"Can't tell the format of {output.name}. End its name with .png or .jpg.")
    for image in images or ():
        Image.open(image).close()
    if not found.is_script:
        picture = _of_name(found, images, count, seed)
    elif images:
        raise CommandError(f"--images is for a transform. Name one, as in {found.file}:transform.")
    else:
        with contextlib.closing(Remote(found, seed, found.porter())) as side:
            picture = side.preview(count)
    picture.save(output)
    print(f"Saved {output}")
    return 0


def _of_name(target: Target, images: list[Path] | None, count: int | None, seed: int) -> Image.Image:
    stand_ins, porter = StandIns(), target.porter()
    porter.builtins = stand_ins.builtins
    with target.as_a_script(), blaming(target.text), seeded(seed), porter.installed():
        loader = porter.loader(target.module, target.path)
        loader.exec_module(module := target.new_module(loader))
        source = target.value_in(module, bool(images))
        if type(source) in (tuple, list, dict):
            raise target.holds_several(source)
        if callable(source) and not images:
            raise CommandError(f"{target.expression} is a transform. Give it inputs with --images.")
        stand_ins.raises = True
        return preview(source, images, count=count, seed=seed)
