"""`custom_generate`: gramrail's decode loop behind transformers' `model.generate`.

A call that asks for something the loop does not do runs on transformers' own loop instead, under
a `LogitsProcessor`, so that no setting is ignored.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from ..accel.drafters.speculation import DraftLike, resolve_draft
from ..accel.models.model import Model
from ..accel.transformers_internals import ends_and_padding, is_users_cache, own_loop
from ..calls.answers import all_answers
from ..calls.batches import RowConstraint, naming
from ..calls.constraints import ConstraintKeywords
from ..generator import Generator
from ..sampler.options import Options
from ..sampler.results import Result
from .calls import eos_ids_of, refuse_paged_calls, running_call
from .processor import LogitsProcessor
from .setup import Setup

if TYPE_CHECKING:
    from torch import Tensor

_OWN_PROCESSORS = {f"{name}LogitsWarper" for name in ("Temperature", "TopK", "TopP", "MinP")}
_OWN_CRITERIA = {"MaxLengthCriteria", "EosTokenCriteria"}
_OWN_INPUTS = {"attention_mask", "position_ids", "use_cache", "logits_to_keep"}
_CACHE_INPUTS = {"cache", "past_key_values", "cache_params", "cache_position"}
_OUTPUTS = ("output_scores", "output_logits", "output_attentions", "output_hidden_states")


def custom_generate(
    tokenizer: Any,
    *,
    constraints: Iterable[RowConstraint] | None = None,
    prefill: str | Sequence[str] | None = None,
    draft: DraftLike = "auto",
    fast_forward: bool = True,
    best_effort: bool = False,
    **constraint: Unpack[ConstraintKeywords],
) -> Callable[..., Any]:
    """A callable for `model.generate(..., custom_generate=...)`. Keep it: it learns the model.

    The constraint and `prefill` are as for `LogitsProcessor`; `draft` and `fast_forward` are as
    for `Generator`. An answer that does not fit the call's `max_new_tokens`, or that validators
    refuse, raises `OutputError`, unless `best_effort=True`.
    """
    resolve_draft(draft)
    refuse_paged_calls(_FastLoop)
    setup = Setup(tokenizer, constraint, constraints, prefill, ())
    return _FastLoop(setup, draft, fast_forward, best_effort)


class _FastLoop:
    def __init__(
        self, setup: Setup, draft: DraftLike, fast_forward: bool, best_effort: bool
    ) -> None:
        self._setup = setup
        self._draft = draft
        self._fast_forward = fast_forward
        self._best_effort = best_effort
        self._generator: Generator | None = None

    def __call__(
        self,
        model: Any,
        input_ids: Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **model_kwargs: Any,
    ) -> Any:
        import torch
        from transformers.generation.utils import GenerateDecoderOnlyOutput

        config, call = generation_config, running_call()
        streamer = None if call is None else call.streamer
        budget = config.max_length - input_ids.shape[1]
        obstacles = _obstacles(model, logits_processor, stopping_criteria, config, model_kwargs)
        if (obstacle := next(obstacles, None)) is not None:
            warnings.warn(f"using transformers' slower loop, because of {obstacle}", stacklevel=1)
            names = [type(each).__name__ for each in logits_processor]
            first_warper = next(
                (at for at, name in enumerate(names) if "Warper" in name), len(names)
            )
            logits_processor.insert(
                first_warper, LogitsProcessor._of(self._setup, self._best_effort)
            )
            loop = own_loop(model, has_beams=(config.num_beams or 1) > 1)
            streaming = {} if streamer is None else {"streamer": streamer}
            return loop(
                input_ids, logits_processor, stopping_criteria, config, **streaming, **model_kwargs
            )
        kept = model_kwargs.get("attention_mask")
        prompts = [
            (row if kept is None else row[kept[at].bool().to(row.device)]).tolist()
            for at, row in enumerate(input_ids)
        ]
        was_training = model.training
        try:
            results = self._write(model, prompts, config, budget)
        finally:
            model.train(was_training)
        answers = _padded(results, config, budget).to(input_ids)
        if streamer is not None:
            for column in answers.cpu().T:
                streamer.put(column)
            streamer.end()
        sequences = torch.cat([input_ids, answers], dim=1)
        if config.return_dict_in_generate:
            return GenerateDecoderOnlyOutput(sequences=sequences)
        return sequences

    def _write(
        self, hf_model: Any, prompts: list[list[int]], config: Any, budget: int
    ) -> list[Result]:
        generator, setup = self._generator_for(hf_model), self._setup
        numbers = setup.numbers(len(prompts), config.num_return_sequences or 1)
        tasks = []
        for prompt, number in zip(prompts, numbers, strict=True):
            with naming(setup.place(number)):
                prefill = setup.prefill(number, prompt, generator.model.encoder)
                own = generator._answering.under(setup.constraint(number))
                options = replace(_options(config, budget), best_effort=self._best_effort)
                start = prompt, prefill, setup.spacing(prompt, generator.model.encoder)
                prepared = own.writer.prepare_ids(*start, options, "max_new_tokens")
                prepared = replace(prepared, chooses_end=len(set(eos_ids_of(config))) > 1)
                tasks.append((options, own.task_for(prepared, options)))
        return all_answers(generator._serving.run(tasks, len(tasks)), "prompts")

    def _generator_for(self, hf_model: Any) -> Generator:
        generator = self._generator
        if generator is None or generator.model.hf_model is not hf_model:
            generator = self._generator = Generator(
                Model(hf_model, self._setup.tokenizer),
                sampler="mask",  # Callers take the ids for the model's own, as in training.
                draft=self._draft,
                fast_forward=self._fast_forward,
                show_schema=False,
            )
            generator._answering.writer.renders = False
        hf_model.eval()
        return generator


def _obstacles(
    model: Any, processors: Any, criteria: Any, config: Any, inputs: dict[str, Any]
) -> Iterator[str]:
    """What the call asks for that gramrail's loop does not do."""
    if model.config.is_encoder_decoder:
        yield "the encoder-decoder model"
    if (config.num_beams or 1) > 1:
        yield "num_beams"
    if config.return_dict_in_generate:
        yield from (name for name in _OUTPUTS if getattr(config, name))
    names = [type(each).__name__ for each in (*processors, *criteria)]
    yield from (name for name in names if name not in _OWN_PROCESSORS | _OWN_CRITERIA)
    if set(eos_ids_of(config)).difference(
        *map(eos_ids_of, (model.generation_config, model.config))
    ):
        yield "eos_token_id"
    for name, value in inputs.items():
        is_own_cache = name in _CACHE_INPUTS and not is_users_cache(value)
        if value is not None and name not in _OWN_INPUTS and not is_own_cache:
            yield name


def _options(config: Any, budget: int) -> Options:
    import torch

    if not config.do_sample:
        return Options(max_tokens=budget)
    return Options(
        max_tokens=budget,
        temperature=1 if config.temperature is None else config.temperature,
        top_k=config.top_k,
        top_p=config.top_p,
        min_p=config.min_p,
        seed=int(torch.randint(2**62, ())),  # so that `set_seed` still fixes the draws
    )


def _padded(results: list[Result], config: Any, budget: int) -> Tensor:
    """The answers as `generate` gives them: ended where there is room, and then padded."""
    import torch

    ends, pad = ends_and_padding(config)
    ended = (each.tokens + ([each._end] if each._end in ends else ends[:1]) for each in results)
    rows = [torch.tensor(tokens[:budget], dtype=torch.long) for tokens in ended]
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=pad)
