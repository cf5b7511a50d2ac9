"""`datarax-compat migrate`."""

from pathlib import Path

from datarax_compat._cli.errors import CommandError
from datarax_compat._migrate import files
from datarax_compat._migrate.project import port


def run(paths: list[Path], write: bool) -> int:
    for path in paths:
        if not path.exists():
            raise CommandError(f"{path} doesn't exist.")
        if not path.is_dir() and path.suffix.lower() not in files.SUFFIXES:
            raise CommandError(f"{path} is neither a .py file nor a notebook. Give one, or a folder.")
    ports = port(files.sources(paths))
    changed = 0
    for each in ports:
        print(each.diff, end="")
        if each.data is None:
            continue
        try:
            if write:
                files.replace(each.path, each.data)
            changed += 1
        except OSError as error:
            each.failed = True
            each.note("1", f"Can't write this file, so it is left as it is: {error.strerror or error}.")
    if notes := [note for each in ports for note in each.notes]:
        print("\n" * bool(changed) + "To do by hand (the lines are those before this run):", *notes, sep="\n")
    print("\n" * bool(changed or notes), end="")
    if kept := [str(each.path) for each in ports if each.keeps_torch]:
        print(f"Still importing torch or torchvision: {', '.join(kept)}")
    count = f"{changed} of {len(ports)} file{'s' * (len(ports) != 1)}"
    print(
        f"Changed {count}." if write else f"Would change {count}." + " Add --write to do it." * bool(changed)
    )
    return int(any(each.failed for each in ports))
