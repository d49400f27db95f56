from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import lungreg
from lungreg.cli import options
from lungreg.cli.output import finish, repeat_doubts, watching

NAME = "warp"


def command(
    source: Annotated[Path, Argument(metavar="INPUT", help="An image, a dose, a label map or a point file.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")],
    folder: options.ResultFolder = options.DEFAULT_RESULT,
    inverse: Annotated[bool, Option("--inverse", help="Carry from fixed to moving instead.")] = False,
    kind: Annotated[str | None, Option(metavar="image|dose|labels|points", help="Default: by its content.")] = None,
    coords: options.Coords = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Carry INPUT from the moving scan to the fixed one.

    \b
    Example:
      lungreg warp moving_lobes.nii.gz -o fixed_lobes.nii.gz
    """
    result = lungreg.Result.load(folder)
    with watching():
        carried = result.warp_file(source, output, inverse=inverse, kind=kind, coords=coords)
    direction = "fixed to moving" if inverse else "moving to fixed"
    lines = [f"Took {source} as {carried.how}.", f"Carried it from {direction}, into {output}."]
    if carried.outside:
        lines.append("Share outside the lungs, where the field is not fitted:")
        lines += [f"  {name}: {share:.1%}" for name, share in carried.outside.items()]
    finish(as_json, asdict(carried) | {"output": output, "direction": direction, "verdict": result.verdict}, *lines)
    repeat_doubts(result)
