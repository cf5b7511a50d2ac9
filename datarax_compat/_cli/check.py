"""`datarax-compat check`."""

import contextlib
import tempfile
from pathlib import Path
from typing import Any

from datarax_compat._cli.comparing import EXACT, Field, compare
from datarax_compat._cli.errors import CommandError, require, require_folder_of
from datarax_compat._cli.first_mismatch import find_first_mismatch
from datarax_compat._cli.report import Findings, page
from datarax_compat._cli.subprocess_runner import RunnerProcess
from datarax_compat._cli.targets import Target


def run(
    target: str,
    arguments: list[str],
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
    finder = found.finder()
    with (
        contextlib.closing(RunnerProcess(found, seed, None)) as theirs,
        contextlib.closing(RunnerProcess(found, seed, finder)) as ours,
    ):
        findings = _compare(found, seed, batches, theirs, ours, finder.notes)
        if loop := found.first_loop(found.path.read_bytes()):
            findings.setting += f" The script was run up to its loop at line {loop}."
        print(findings.setting, "", _table(findings.table()), "", findings.verdict, sep="\n", flush=True)
        if findings.mismatch:
            print(findings.mismatch.text + _listed(finder.notes), flush=True)
        if seconds:
            findings.speed = _speed(theirs, ours, seconds)
            print("", *findings.speed, sep="\n")
    if report:
        report.write_text(page(findings), encoding="utf-8", errors="backslashreplace")
        print(f"\nWrote {report}")
    return int(findings.mismatch is not None)


def _compare(target: Target, seed: int, count: int, theirs: Any, ours: Any, notes: list[str]) -> Findings:
    """The sides take turns, since both may download the same files."""
    reference, workers, made_at = theirs.batches(count)
    name = f"{target.file}'s loader {target.number}" if target.is_script else target.text
    name += f" (made at {made_at})" * bool(made_at)
    if not reference:
        raise CommandError(f"{name} yields no batches under torch, so there is nothing to compare.")
    try:
        result = ours.batches(count).values
    except CommandError as error:
        raise CommandError(f"{error}{_listed(notes)}") from None
    fields = compare(reference, result)
    if len(result) != len(reference):
        problem, first = f"{len(result)} for {len(reference)}", min(len(result), len(reference))
        fields.append(Field("number of batches", EXACT, "", problem=problem, first_bad=first))
    batches = f"{len(reference)} batch{'es' * (len(reference) > 1)}"
    setting = f"Compared {batches} of {name} with torch's, with seed {seed} and num_workers={workers}."
    findings = Findings(target.text, setting, fields, reference, result)
    if findings.first_bad is not None:
        with tempfile.TemporaryDirectory() as folder:
            traces = Path(folder, "theirs"), Path(folder, "ours")
            theirs.trace(findings.first_bad, traces[0])
            ours.trace(findings.first_bad, traces[1])
            findings.mismatch = find_first_mismatch(*traces, workers)
    return findings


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
