"""`gramrail train-filter`: trains the filter that `--policy learn2pd:FILE` reads."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..sampler.errors import UsageError
from .generation_options import CallFlags, ConstraintFlags
from .model_options import Chat, ModelFlags
from .named_types import with_type_loaded
from .option_groups import with_option_groups


@with_option_groups
def train_filter(
    prompts: Annotated[Path, Argument(help="A text file with one prompt on each line.")],
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Where to write the filter.")
    ] = Path("filter.json"),
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the file if it exists.")
    ] = False,
    constraint: ConstraintFlags,
    source: ModelFlags,
    call: CallFlags,
    chat: Chat = True,
) -> None:
    """Train the Learn2PD policy's filter on a diffusion model's own answers."""
    from rich.progress import track

    from .. import filter_training
    from ..generator import Generator
    from .running import open_notes_and_model

    options, keywords, lines = call.keywords(), constraint.keywords(), _read_prompts(prompts)
    if output.exists() and output.samefile(prompts):
        raise UsageError("holds the prompts; give another file for the filter", str(output))
    filter_training.require_writable(output, overwrite)
    if source.model is None:
        raise UsageError("name a diffusion model; the default model is causal", "--model")

    notes, model = open_notes_and_model(source)
    generator = Generator(model, chat=chat, **with_type_loaded(keywords))
    counted = track(lines, "Answering", console=notes, disable=not notes.is_terminal)
    done = filter_training.train_filter(generator, counted, output, overwrite=overwrite, **options)
    notes.print(
        f"Of {done.proposals:,} proposals, {done.final:,} were final. The filter passes"
        f" {done.passed:,}, and {done.passed_wrongly:,} of them wrongly."
        f" Use it with --policy learn2pd:{output}"
    )


def _read_prompts(path: Path) -> list[str]:
    from ..schemas.loading import read_text

    text = read_text(path)
    lines = [line.strip() for line in text.replace("\r", "\n").split("\n") if line.strip()]
    if not lines:
        raise UsageError("holds no prompt", str(path))
    return lines
