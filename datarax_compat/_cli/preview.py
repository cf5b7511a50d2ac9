"""`datarax-compat preview`."""

from pathlib import Path

from PIL import Image

from datarax_compat._cli.errors import CommandError, blaming, require_folder_of
from datarax_compat._cli.importing import Porter, local_imports
from datarax_compat._cli.stand_in import StandIns
from datarax_compat._cli.targets import Target
from datarax_compat.preview._preview import preview, seeded


def run(target: str, images: list[Path] | None, count: int | None, seed: int, output: Path) -> int:
    found, output = Target(target), output.absolute()
    require_folder_of(output)
    if Image.registered_extensions().get(output.suffix.lower()) not in Image.SAVE:
        raise CommandError(f"Can't tell the format of {output.name}. End its name with .png or .jpg.")
    for image in images or ():
        Image.open(image).close()
    stand_ins = StandIns()
    with found.as_a_script(), blaming(target), seeded(seed):
        porter = Porter(list(local_imports(found.path, found.module)), stand_ins.builtins)
        with porter.installed():
            loader = porter.loader(found.module, found.path)
            loader.exec_module(module := found.new_module(loader))
            source = found.value_in(module, bool(images))
            if type(source) in (tuple, list, dict):
                raise found.holds_several(source)
            if callable(source) and not images:
                raise CommandError(f"{found.expression} is a transform. Give it inputs with --images.")
            stand_ins.raises = True
            picture = preview(source, images, count=count, seed=seed)
    picture.save(output)
    print(f"Saved {output}")
    return 0
