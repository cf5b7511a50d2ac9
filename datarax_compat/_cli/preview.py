"""`datarax-compat preview`."""

from pathlib import Path

from PIL import Image

from datarax_compat._cli.errors import CommandError, require_folder_of
from datarax_compat._cli.subprocess_runner import RunnerProcess
from datarax_compat._cli.targets import Target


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
    RunnerProcess(found, seed, found.ported(project, move, keep)).preview(images, count).save(output)
    print(f"Saved {output}")
    return 0
