"""Language models that finish a line, and what they share with vision-language models."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch

from wresvlm.core.errors import import_extra
from wresvlm.core.hardware import Precision, compute_dtype
from wresvlm.core.schema import Section
from wresvlm.pretrained import hub

Bits = Literal[4, 8]


class LanguageModelOptions(Section):
    model: str  # a Hugging Face name or a folder
    bits: Bits | None = None
    trust_remote_code: bool = False

    def require(self) -> dict[str, Any]:
        """The start-up check. The result changes whenever the model's answers would."""
        if self.bits:
            import_extra("bitsandbytes", "quantize")
        return self.model_dump(exclude={"trust_remote_code"}) | {"model": hub.require(self.model)}

    def load_network(self, loader: Any, device: torch.device, precision: Precision) -> Any:
        from transformers import BitsAndBytesConfig

        options: dict[str, Any] = {"trust_remote_code": self.trust_remote_code}
        if self.bits:
            options["quantization_config"] = BitsAndBytesConfig(
                load_in_8bit=self.bits == 8,
                load_in_4bit=self.bits == 4,
                bnb_4bit_quant_type="nf4",
                bnb_4bit_compute_dtype=compute_dtype(device, precision),
            )
        return hub.load_frozen(loader, self.model, device, precision, **options)

    def load_preprocessor(self, loader: Any) -> Any:
        """The model's tokeniser or processor."""
        with hub.loading(self.model):
            loaded = loader.from_pretrained(hub.locate(self.model), trust_remote_code=self.trust_remote_code)
        tokenizer = getattr(loaded, "tokenizer", loaded)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return loaded


def _tokens_after_a_word(tokenizer: Any, text: str) -> list[int]:
    """Some tokenisers spell the start of a text differently."""
    before, after = (tokenizer.encode(each, add_special_tokens=False) for each in ("a", f"a{text}"))
    return list(after[len(before) :])


def complete(network: Any, tokenizer: Any, inputs: Mapping[str, Any], max_tokens: int, stop: str) -> list[str]:
    """Greedy continuations of left-padded prompts, each ended by the character `stop` at the latest."""
    ends = network.generation_config.eos_token_id
    ends = [*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id]
    ends += [_tokens_after_a_word(tokenizer, stop)[-1]]
    tokens = network.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=max_tokens,
        eos_token_id=[end for end in ends if end is not None],
        pad_token_id=tokenizer.pad_token_id,
    )
    texts = tokenizer.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    return [text.strip().partition("\n")[0].strip() for text in texts]


class LanguageModel:
    def __init__(self, options: LanguageModelOptions, device: torch.device, precision: Precision = "auto") -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.tokenizer = options.load_preprocessor(AutoTokenizer)
        self.network = options.load_network(AutoModelForCausalLM, device, precision)

    @torch.inference_mode()
    def continue_lines(self, texts: Sequence[str], max_tokens: int, forbidden: Sequence[str] = ()) -> list[str]:
        """The rest of each text's last line, without the `forbidden` words.

        What the texts begin with, such as examples, passes through the model once for all of them.
        """
        prompts = [self.tokenizer.encode(text) for text in texts]
        shared = 0
        while all(shared + 1 < len(each) and each[shared] == prompts[0][shared] for each in prompts):
            shared += 1
        # The padding goes after the shared start, which so has the same positions in every row.
        longest = max(map(len, prompts))
        gaps = [longest - len(each) for each in prompts]
        padding = [self.tokenizer.pad_token_id]
        rows = [each[:shared] + padding * gap + each[shared:] for each, gap in zip(prompts, gaps, strict=True)]
        masks = [[1] * shared + [0] * gap + [1] * (longest - shared - gap) for gap in gaps]
        tokens, mask = torch.tensor([rows, masks], device=self.network.device)
        inputs: dict[str, Any] = {"input_ids": tokens, "attention_mask": mask}
        if shared:
            # transformers is renaming the cache; the model's output has the name that this release takes.
            output = self.network.base_model(input_ids=tokens[:1, :shared], use_cache=True)
            name = "cache" if "cache" in output else "past_key_values"
            output[name].batch_repeat_interleave(len(texts))
            inputs[name] = output[name]
        if forbidden:
            inputs["bad_words_ids"] = [_tokens_after_a_word(self.tokenizer, f" {word}") for word in forbidden]
        return complete(self.network, self.tokenizer, inputs, max_tokens, stop="\n")
