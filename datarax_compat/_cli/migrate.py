"""`datarax-compat migrate`."""

from pathlib import Path

from datarax_compat._cli.porting import Project
from datarax_compat._migrate import files
from datarax_compat._migrate.findings import listed
from datarax_compat._migrate.project import Port

_MOST_NAMED = 12


def run(paths: list[Path], move: list[str], keep: list[str], write: bool) -> int:
    ports = Project(paths, move, keep).port()
    changed = 0
    for each in ports:
        if each.data is None:
            continue
        try:
            if write:
                files.replace(each.path, each.data)
            changed += 1
        except OSError as error:
            each.failed = True
            each.note("1", f"Can't write this file, so it is left as it is: {error.strerror or error}.")
    # Nothing is printed before all is written, since `| head` ends the command at some print.
    print(*(each.diff for each in ports), sep="", end="")
    if notes := listed(note for each in ports for note in each.notes):
        print("\n" * bool(changed) + "To do by hand (the lines are those before this run):", *notes, sep="\n")
    print("\n" * bool(changed or notes), end="")
    if kept := [each for each in ports if each.keeps_torch]:
        print(f"Still importing torch, torchvision or timm: {_some(kept)}")
    if for_torch := [each for each in ports if each.gives_torch]:
        print(f"Loaders that give torch's tensors: {_some(for_torch)}")
        print('    For jax.Arrays, as a JAX model takes them, delete their return_tensors="pt".')
    count = f"{changed} of {len(ports)} file{'s' * (len(ports) != 1)}"
    print(
        f"Changed {count}." if write else f"Would change {count}." + " Add --write to do it." * bool(changed)
    )
    print(_verdict(ports, done=write or not changed))
    return int(any(each.failed for each in ports))


def _some(ports: list[Port]) -> str:
    rest = len(ports) - _MOST_NAMED
    return ", ".join(str(each.path) for each in ports[:_MOST_NAMED]) + f" and {rest} more" * (rest > 0)


def _verdict(ports: list[Port], done: bool) -> str:
    by_reason: dict[str, list[Port]] = {}
    for each in ports:
        if each.need_of_torch:
            by_reason.setdefault(each.need_of_torch, []).append(each)
    if by_reason:
        reasons = [f"    {reason} in {_some(files)}" for reason, files in by_reason.items()]
        return "\n".join(
            [f"The data code {'still needs' if done else 'would still need'} torch, for:", *reasons]
        )
    if any(each.failed for each in ports):
        return "Can't tell whether the data code runs without torch, as a file was left as it is."
    if not any(each.has_data for each in ports):
        return "Found no data code."
    return f"The data code {'now runs' if done else 'would run'} without torch."
