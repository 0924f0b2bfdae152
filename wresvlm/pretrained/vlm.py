"""Vision-language models: any that transformers loads as image-text-to-text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import PIL.Image
import torch

from wresvlm.core.errors import UserError
from wresvlm.core.hardware import Precision
from wresvlm.data.images import Image
from wresvlm.pretrained import cpu_attention
from wresvlm.pretrained.language_model import LanguageModelOptions, complete


class VLMOptions(LanguageModelOptions):
    tiles: bool = False  # true lets the processor cut an image into tiles, each as costly as the whole


class Prompter:
    """A VLM's processor: from images and a question to tensors. It needs no weights."""

    def __init__(self, options: VLMOptions) -> None:
        from transformers import AutoProcessor

        self._model = options.model
        self.processor = options.load_preprocessor(AutoProcessor)
        if not hasattr(self.processor, "image_processor"):
            raise UserError(f"'{options.model}' takes no images; name an image-text-to-text model")
        if not self.processor.chat_template:
            raise UserError(f"'{options.model}' has no chat template; name its chat or instruction-tuned version")
        self.tokenizer = self.processor.tokenizer
        self.image_options = {} if options.tiles else _one_tile(self.processor.image_processor)

    def prompt(self, question: str, answer_start: str = "") -> str:
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}]
        prompt = str(self.processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False))
        return prompt + _gap(prompt) + answer_start.strip() if answer_start.strip() else prompt

    def inputs(self, images: Sequence[Image], prompt: str) -> Any:
        """Padded on the left, so that the last position is the prompt's end in every row."""
        start = self.tokenizer.bos_token
        return self.processor(
            text=[prompt] * len(images),
            images=[[PIL.Image.fromarray(image)] for image in images],  # an array of 3 rows would pass as planes
            add_special_tokens=not (start and prompt.startswith(start)),
            padding=True,
            padding_side="left",
            return_tensors="pt",
            **self.image_options,
        )

    def word_tokens(self, prompt: str, words: Iterable[str]) -> list[list[int]]:
        """For each word, the tokens that begin it after `prompt`: as written or capitalised, with a space or none."""
        before = self.tokenizer.encode(prompt, add_special_tokens=False)

        def first_token(spelling: str) -> int | None:
            after = self.tokenizer.encode(prompt + spelling, add_special_tokens=False)
            if len(after) <= len(before) or after[: len(before)] != before:
                return None
            token = int(after[len(before)])
            return token if self.tokenizer.decode([token], skip_special_tokens=True).strip() else None

        owners: dict[int, str] = {}
        spellings = []
        for word in words:
            token = first_token(_gap(prompt) + word)
            if token is None:
                raise UserError(f"'{self._model}' has no token that begins the word '{word}'; choose another word")
            if token in owners:
                raise UserError(
                    f"the words '{owners[token]}' and '{word}' begin with the same token in '{self._model}', "
                    "so one forward pass cannot tell them apart; replace one of them"
                )
            owners[token] = word
            spellings.append({first_token(gap + form) for gap in ("", " ") for form in (word, word.capitalize())})
        # A rarer spelling may begin like another word's, as "Sunny" and "Snowy" may with "S". It counts for neither.
        uses = Counter(token for tokens in spellings for token in tokens)
        return [
            sorted({usual} | {token for token in tokens if token is not None and uses[token] == 1})
            for usual, tokens in zip(owners, spellings, strict=True)
        ]


def _gap(prompt: str) -> str:
    return "" if prompt[-1].isspace() else " "


def _one_tile(image_processor: Any) -> dict[str, Any]:
    """Each family has its own switch."""
    if hasattr(image_processor, "max_image_size"):  # SmolVLM, which would first enlarge the image for its tiles
        return {"do_image_splitting": False, "do_resize": False}
    if hasattr(image_processor, "image_grid_pinpoints"):  # LLaVA-NeXT, which always adds an overview to its tiles
        side = min(min(grid) for grid in image_processor.image_grid_pinpoints)
        image_processor.image_grid_pinpoints = [[side, side]]
    return {switch: False for switch in ("crop_to_patches", "do_image_splitting") if hasattr(image_processor, switch)}


class _FewTokensHead(torch.nn.Module):
    """Some rows of the output layer, in float32: bfloat16 would round a logit near 20 to a multiple of 1/8."""

    def __init__(self, head: torch.nn.Linear, tokens: list[int]) -> None:
        super().__init__()
        self.weight = head.weight[tokens].float()
        self.bias = None if head.bias is None else head.bias[tokens].float()

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(hidden.float(), self.weight, self.bias)


class VLM:
    def __init__(self, options: VLMOptions, device: torch.device, precision: Precision = "auto") -> None:
        from transformers import AutoModelForImageTextToText

        self.prompter = Prompter(options)
        self.network = options.load_network(AutoModelForImageTextToText, device, precision)
        if grids := getattr(self.prompter.processor.image_processor, "image_grid_pinpoints", None):
            self.network.config.image_grid_pinpoints = grids
        cpu_attention.use_in_vision_tower(self.network)

    def inputs(self, images: Sequence[Image], prompt: str) -> Any:
        """Keyword arguments for `network`."""
        return self.prompter.inputs(images, prompt).to(device=self.network.device, dtype=self.network.dtype)

    @torch.inference_mode()
    def word_logits(self, images: Sequence[Image], prompt: str, word_tokens: Sequence[Sequence[int]]) -> torch.Tensor:
        """Images x words: the logit of each word coming next, with the probabilities of its tokens added up."""
        # The head is swapped, not bypassed, because some models scale or cap the logits after it.
        head = self.network.get_output_embeddings()
        self.network.set_output_embeddings(_FewTokensHead(head, [token for each in word_tokens for token in each]))
        try:
            with torch.autocast(self.network.device.type, enabled=False):
                logits = self.network(**self.inputs(images, prompt), logits_to_keep=1, use_cache=False).logits[:, -1]
        finally:
            self.network.set_output_embeddings(head)
        return torch.stack([word.logsumexp(1) for word in logits.split(list(map(len, word_tokens)), dim=1)], dim=1)

    @torch.inference_mode()
    def answer(self, images: Sequence[Image], prompt: str, max_tokens: int) -> list[str]:
        """What the model says after `prompt` for each image, up to its first full stop."""
        return complete(self.network, self.prompter.tokenizer, self.inputs(images, prompt), max_tokens, stop=".")
