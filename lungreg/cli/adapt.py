import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lungreg
from lungreg.cli import options
from lungreg.cli.output import finish, watching

NAME = "adapt"


def command(
    folder: Annotated[Path, Argument(help="Unlabeled pairs of at least 4 patients.")],
    output: options.ModelOutput = options.DEFAULT_MODEL,
    weights: Annotated[str | None, Option(metavar="MODEL", help="Start from this name, file or URL.")] = None,
    source: Annotated[Path | None, Option(metavar="FOLDER", help="Labelled pairs. Default: synthesised.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the pairing.")] = False,
    max_minutes: options.MaxMinutes = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    force: options.ReplaceModel = False,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Adapt the model to your own unlabeled scans.

    If that does not help on held-out pairs, the starting model is written. Run it again to resume.

    \b
    Example:
      lungreg adapt ./target_scans -o model.safetensors
    """
    if dry_run:
        from lungreg.io.pairs import describe_pairs, find_pairs

        pairs = find_pairs(folder)
        return finish(as_json, {"pairs": [asdict(pair) for pair in pairs]}, *describe_pairs(folder, pairs))
    with watching() as observer:
        outcome = lungreg.adapt(
            folder, output, weights=weights, source=source, steps=steps, max_minutes=max_minutes, seed=seed,
            device=device, force=force, observer=observer,
        )  # fmt: skip
    verdict = "helped. The adapted model" if outcome.helped else "did not help clearly. The starting model, unchanged,"
    finish(
        as_json,
        asdict(outcome),
        f"Held out: {', '.join(outcome.held_out)}",
        f"Keypoints explained beyond chance: {outcome.score_before:.1%} before, {outcome.score_after:.1%} after.",
        f"Adapting {verdict} is in {output}. Use it with:",
        f"  lungreg register FIXED MOVING --weights {shlex.quote(str(output))}",
    )
