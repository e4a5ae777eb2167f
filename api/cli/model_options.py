"""The options that every command which runs a model shares."""

from typing import Annotated

from typer import Option

MODEL_PANEL = "Model"
SAMPLING_PANEL = "Sampling"

ModelName = Annotated[
    str | None,
    Option(
        help="A Hugging Face name or a folder.",
        show_default="SmolLM2-360M-Instruct",
        rich_help_panel=MODEL_PANEL,
    ),
]
Device = Annotated[str | None, Option(help="cpu, cuda, mps…", rich_help_panel=MODEL_PANEL)]
Dtype = Annotated[
    str | None, Option(help="float32, bfloat16 or float16.", rich_help_panel=MODEL_PANEL)
]
Temperature = Annotated[float, Option(help="0 is greedy.", rich_help_panel=SAMPLING_PANEL)]
Seed = Annotated[int | None, Option(rich_help_panel=SAMPLING_PANEL)]
