"""`datarax-compat preview`."""

from pathlib import Path

from PIL import Image

from datarax_compat._cli.errors import CommandError, reporting_user_errors, require_folder_of
from datarax_compat._cli.importing import PortedFiles
from datarax_compat._cli.subprocess_runner import RunnerProcess
from datarax_compat._cli.targets import Target
from datarax_compat._cli.torch_stubs import TorchStubs
from datarax_compat.preview._preview import preview, seeded


def run(
    target: str,
    arguments: list[str],
    project: list[Path] | None,
    move: list[str],
    keep: list[str],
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
    if images and found.is_script:
        raise CommandError(f"--images is for a transform. Name one, as in {found.file}:transform.")
    ported = found.ported(project, move, keep)
    if found.is_script:
        picture = RunnerProcess(found, seed, ported).preview(count)
    else:
        picture = _of_name(found, ported, images, count, seed)
    picture.save(output)
    print(f"Saved {output}")
    return 0


def _of_name(
    target: Target, ported: PortedFiles, images: list[Path] | None, count: int | None, seed: int
) -> Image.Image:
    stubs = TorchStubs()
    ported.builtins = stubs.builtins
    with target.as_a_script(), reporting_user_errors(target.text), seeded(seed), ported.installed():
        loader = ported.loader(target.module, target.path)
        loader.exec_module(module := target.new_module(loader))
        source = target.value_in(module, bool(images))
        if type(source) in (tuple, list, dict):
            raise target.holds_several(source)
        if callable(source) and not images:
            raise CommandError(f"{target.expression} is a transform. Give it inputs with --images.")
        stubs.raises = True
        return preview(source, images, count=count, seed=seed)
