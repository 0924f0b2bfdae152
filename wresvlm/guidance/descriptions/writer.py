"""From views to checked pairs: caption, rewrite, retry, and failing that build from the scene."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from wresvlm.core.hardware import release_memory
from wresvlm.guidance.descriptions.checks import Pair, fault, negative_fault, weather_named
from wresvlm.guidance.descriptions.file import Line, Outcome
from wresvlm.guidance.descriptions.options import DescriptionOptions
from wresvlm.guidance.descriptions.wording import built_pairs, scene_of, tidy
from wresvlm.guidance.raters.base import RaterContext
from wresvlm.guidance.views import View
from wresvlm.pretrained.language_model import LanguageModel
from wresvlm.pretrained.vlm import VLM

_ROOM_FOR_REWRITE = 8  # tokens beyond a caption's


class Draft(NamedTuple):
    pair: Pair | None
    outcome: Outcome
    caption: str | None


def _lead_in(negative: str) -> str:
    """Plain text and not chat turns, in which a small model only repeats the caption."""
    return f"Bad weather: {negative}\nClear weather:"


@contextmanager
def _in_memory(load: Callable[[], VLM | LanguageModel]) -> Iterator[Any]:
    model = load()
    try:
        yield model
    finally:
        del model.network
        release_memory()


@dataclass(frozen=True)
class Writer:
    """Every rank must make the same calls."""

    options: DescriptionOptions
    context: RaterContext

    def draft(self, views: Sequence[View], earlier: Mapping[str, Sequence[Line]]) -> dict[View, Draft]:
        """A pair for each view that none of its `earlier` lines has. Only a first pair is asked of the models."""
        unseen = [view for view in views if not earlier[view.key]]
        captions = self._ask(unseen, self.options.question, self.options.answer_start)
        drafts = self._rewrite(
            {view: text for view, text in captions.items() if not negative_fault(text, view.weather)}
        )
        for view in views:
            if usable := [line for line in earlier[view.key] if line.pair]:
                line = max(usable, key=lambda line: line.edited)  # a user's correction carries on to later rounds
                captions[view] = str(line.negative if line.edited else line.caption)
        rest = {view: text for view, text in captions.items() if view not in drafts}
        sceneless = [view for view, text in rest.items() if not scene_of(text)]
        rest |= self._ask(sceneless, self.options.scene_question, self.options.scene_answer_start)
        for view, text in rest.items():
            weather, used = view.weather or weather_named(captions[view]), [line.pair for line in earlier[view.key]]
            valid = (pair for pair in built_pairs(scene_of(text), weather) if not fault(pair, weather))
            pair = next((pair for pair in valid if pair not in used), None)
            drafts[view] = Draft(pair, "built" if pair else "failed", text)
        return {view: drafts.get(view, Draft(None, "failed", None)) for view in views}

    def _ask(self, views: Sequence[View], question: str, answer_start: str) -> dict[View, str]:
        options, context = self.options, self.context
        if not views:
            return {}

        def ask(vlm: VLM, chunk: Sequence[View]) -> list[str]:
            prompt = vlm.prompter.prompt(question, answer_start)
            return vlm.answer([view.read() for view in chunk], prompt, options.max_tokens)

        answers = context.cache.map(
            "describing views",
            [options.describer.require(), question, answer_start, options.max_tokens, context.precision],
            views,
            identify=lambda view: view.content,
            load=lambda: _in_memory(partial(VLM, options.describer, context.device, context.precision)),
            compute=ask,
            chunk_size=options.batch_size,
        )
        return {view: tidy(f"{answer_start} {answer}") for view, answer in zip(views, answers, strict=True)}

    def _rewrite(self, captions: Mapping[View, str]) -> dict[View, Draft]:
        """Only the views whose rewrite passes the checks."""
        options, context = self.options, self.context
        rewriter = options.rewriter
        if rewriter is None or not captions:
            return {}
        texts = sorted(set(captions.values()), key=lambda text: (len(text), text))  # a batch ends with its longest
        asked = options.model_dump(include={"instruction", "examples", "forbidden_words", "retries", "max_tokens"})
        attempts = context.cache.map(
            "rewriting descriptions",
            [rewriter.require(), asked, context.precision],
            texts,
            identify=str,
            load=lambda: _in_memory(partial(LanguageModel, rewriter, context.device, context.precision)),
            compute=self._attempts,
            chunk_size=options.batch_size,
        )
        by_caption = dict(zip(texts, attempts, strict=True))
        drafts = {}
        for view, caption in captions.items():
            *failures, last = by_caption[caption]
            if not fault(pair := Pair(caption, last)):
                drafts[view] = Draft(pair, "retried" if failures else "rewritten", caption)
        return drafts

    def _attempts(self, model: LanguageModel, captions: Sequence[str]) -> list[list[str]]:
        """Each caption's rewrites, up to the first valid one. A retry is greedy too, but rotates the examples."""
        options = self.options
        examples = [f"{_lead_in(example.negative)} {example.positive}" for example in options.examples]
        attempts: dict[str, list[str]] = {caption: [] for caption in captions}
        pending = list(captions)
        for turn in range(min(options.retries + 1, max(len(examples), 1))):
            shown = [options.instruction, *examples[turn:], *examples[:turn]]
            prompts = ["\n\n".join([*shown, _lead_in(caption)]) for caption in pending]
            answers = model.continue_lines(prompts, options.max_tokens + _ROOM_FOR_REWRITE, options.forbidden_words)
            for caption, answer in zip(pending, answers, strict=True):
                attempts[caption].append(tidy(answer))
            pending = [caption for caption in pending if fault(Pair(caption, attempts[caption][-1]))]
            if not pending:
                break
        return list(attempts.values())
