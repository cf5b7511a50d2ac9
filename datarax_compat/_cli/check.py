"""`datarax-compat check`."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from datarax_compat._cli.comparing import EXACT, Field, compare
from datarax_compat._cli.errors import CommandError, require, require_folder_of
from datarax_compat._cli.first_mismatch import find_first_mismatch, find_unrepeatable_step
from datarax_compat._cli.report import Findings, page
from datarax_compat._cli.subprocess_runner import RunnerProcess
from datarax_compat._cli.targets import Target
from datarax_compat._migrate.findings import listed
from datarax_compat.preview._values import Leaves

_MOST_NAMED = 5


def run(
    target: str,
    arguments: list[str],
    project: list[Path] | None,
    move: list[str],
    keep: list[str],
    loader: int | None,
    batches: int,
    seed: int,
    seconds: float,
    report: Path | None,
) -> int:
    found = Target(target, arguments, loader)
    require("torch", "check", "pip install torch torchvision")
    if report:
        require_folder_of(report)
    ported = found.ported(project, move, keep)
    theirs, ours = RunnerProcess(found, seed, None), RunnerProcess(found, seed, ported)
    notes = listed(ported.notes)
    findings = _compare(found, seed, batches, theirs, ours, notes)
    print(findings.setting, "", _table(findings.table()), "", findings.verdict, sep="\n", flush=True)
    if findings.mismatch:
        print(findings.mismatch.text + _listed(notes), flush=True)
    if seconds:
        findings.speed = _speed(theirs, ours, seconds)
        print("", *findings.speed, sep="\n")
    if report:
        report.write_text(page(findings), encoding="utf-8", errors="backslashreplace")
        print(f"\nWrote {report}")
    return int(findings.mismatch is not None)


def _compare(target: Target, seed: int, count: int, theirs: Any, ours: Any, notes: list[str]) -> Findings:
    """The sides take turns, since both may download the same files."""
    reference, workers, made_at, _ = theirs.batches(count)
    name = f"{target.file}'s loader {target.number}" if target.is_script else target.text
    name += f" (made at {made_at})" * bool(made_at)
    if not reference:
        raise CommandError(f"{name} yields no batches under torch, so there is nothing to compare.")
    _require_repeating(name, reference, count, theirs)
    try:
        result = ours.batches(count)
    except CommandError as error:
        raise CommandError(f"{error}{_listed(notes)}") from None
    batches = f"{len(reference)} batch{'es' * (len(reference) > 1)}"
    setting = f"Compared {batches} of {name} with torch's, with seed {seed} and num_workers={workers}."
    if loop := target.first_loop(target.path.read_bytes()):
        setting += f" The script was run up to its loop at line {loop}."
    if result.outside:
        rest = len(result.outside) - _MOST_NAMED
        files = ", ".join(map(str, result.outside[:_MOST_NAMED])) + f" and {rest} more" * (rest > 0)
        setting += f" These ran unported, as they are outside the project: {files}. --project adds them."
    findings = Findings(target.text, setting, _fields(reference, result.values), reference, result.values)
    if findings.first_bad is not None:
        with _traces(findings.first_bad, theirs, ours) as traces:
            findings.mismatch = find_first_mismatch(*traces, workers)
    return findings


def _require_repeating(name: str, reference: list[Leaves], count: int, theirs: Any) -> None:
    """Where torch differs from itself, a difference from the port would say nothing about the port."""
    fields = _fields(reference, theirs.batches(count).values)
    if differing := {field.name: field.first_bad for field in fields if field.first_bad is not None}:
        with _traces(min(differing.values()), theirs, theirs) as traces:
            cause = find_unrepeatable_step(*traces)
        raise CommandError(
            f"{name} doesn't repeat under torch, so its port can't be checked. Two runs with one seed differ "
            f"in {', '.join(differing)}. {cause} Look for a generator of its own that is not seeded, as in "
            "np.random.default_rng() or Albumentations' Compose(...), and give it a seed."
        )


def _fields(reference: list[Leaves], result: list[Leaves]) -> list[Field]:
    fields = compare(reference, result)
    if len(result) != len(reference):
        problem, first = f"{len(result)} for {len(reference)}", min(len(result), len(reference))
        fields.append(Field("number of batches", EXACT, "", problem=problem, first_bad=first))
    return fields


@contextlib.contextmanager
def _traces(batch: int, first: Any, second: Any) -> Iterator[tuple[Path, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        traces = Path(folder, "first"), Path(folder, "second")
        first.trace(batch, traces[0])
        second.trace(batch, traces[1])
        yield traces


def _listed(notes: list[str]) -> str:
    return "\n".join(["", "", "migrate leaves these to do:", *notes]) if notes else ""


def _speed(theirs: Any, ours: Any, seconds: float) -> list[str]:
    (reference, their_wait), (result, our_wait) = theirs.speed(seconds), ours.speed(seconds)
    return [
        f"Speed: torch {reference:,.1f} batches/s, datarax_compat {result:,.1f} batches/s "
        f"({result / reference:.2f}x). The first batch took {their_wait:.1f} s and {our_wait:.1f} s.",
        f"Each ran alone with no model: its first batch, a warm-up of {seconds:g} s, then {seconds:g} s "
        "timed by the wall clock. datarax_compat ran in its default mode, not like_torch.",
    ]


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
