from dataclasses import asdict
from typing import Annotated

import typer

from lungreg.cli import options
from lungreg.cli.output import finish, watching

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="List or download the named models.\n\n\b\nExample:\n  lungreg weights list",
)


@app.command("list")
def list_weights(as_json: options.Json = False) -> None:
    """Show the named models.

    \b
    Example:
      lungreg weights list
    """
    from lungreg.model.registry import registry

    entries = registry().values()
    lines = [f"{'name':14}{'preset':9}{'kB':>4}  {'here':6}trained on"]
    for entry in entries:
        here = "yes" if entry.path.exists() else "no"
        lines.append(f"{entry.name:14}{entry.preset:9}{entry.bytes // 1000:4}  {here:6}{entry.about}")
    finish(as_json, {"models": [asdict(entry) | {"present": entry.path.exists()} for entry in entries]}, *lines)


@app.command()
def download(
    name: Annotated[str, typer.Argument(help="A name from the list, or URL#sha256=...")],
    as_json: options.Json = False,
) -> None:
    """Fetch a model now, to use it offline later.

    \b
    Example:
      lungreg weights download copd-adapted
    """
    from lungreg.workflows.models import fetch_weights

    with watching() as observer:
        path = fetch_weights(name, observer)
    finish(as_json, {"path": path}, f"The model is at {path}.")
