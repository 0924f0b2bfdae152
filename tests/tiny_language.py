"""Tiny random language models and VLMs of the real classes, saved as users' folders are."""

import torch

from wresvlm.guidance.raters.generative import AUTHORS_QUESTION

# The models can say only these, at random. That is a scene without weather, so every view gets a built pair.
NOUNS = ["road", "car", "tree", "house", "bridge", "river", "person", "bus", "hill", "field", "boat", "tower"]
_CORPUS = f"{AUTHORS_QUESTION} user assistant clear sunny rainy foggy hazy snowy blurry very yes no {' '.join(NOUNS)}"
_TEMPLATE = (
    "{% for turn in messages %}{{ turn.role }}: "
    "{% for part in turn.content %}{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}"
    "{{ '\\n' }}{% endfor %}assistant:"
)
_SIZES = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
_SIDE, _PATCH = 16, 4


def _tokenizer():
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator([_CORPUS], min_frequency=1, special_tokens=["<pad>", "</s>"], show_progress=False)
    marks = {"start_image_token": "<img>", "end_image_token": "</img>", "video_token": "<video>"}
    return PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer,
        pad_token="<pad>",
        eos_token="</s>",
        extra_special_tokens={"image_token": "<image>", "context_image_token": "<image>", **marks},
    )


def _text_config(tokenizer):
    from transformers import LlamaConfig

    tokens = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id, "bos_token_id": None}
    return LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.15, **_SIZES, **tokens)


def _save(folder, network_class, config, tokenizer, preprocessor):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = network_class(config)
    said = {tokenizer.encode(f" {noun}")[0] for noun in NOUNS}
    network.generation_config.suppress_tokens = [token for token in range(len(tokenizer)) if token not in said]
    network.save_pretrained(folder)
    preprocessor.save_pretrained(folder)
    return str(folder)


def tiny_language_model(folder):
    from transformers import LlamaForCausalLM

    tokenizer = _tokenizer()
    return _save(folder, LlamaForCausalLM, _text_config(tokenizer), tokenizer, tokenizer)


def tiny_vlm(folder, family="llava"):
    """`family` is llava, llava_next or internvl."""
    import transformers as hf

    tokenizer = _tokenizer()
    model = {"text_config": _text_config(tokenizer), "image_token_id": tokenizer.image_token_id}
    vision = {"image_size": _SIDE, "patch_size": _PATCH, "initializer_range": 0.15, **_SIZES}
    square = {"height": _SIDE, "width": _SIDE}
    if family == "internvl":
        network = hf.InternVLForConditionalGeneration
        config = hf.InternVLConfig(vision_config=hf.InternVLVisionConfig(**vision), **model)
        images, videos = hf.GotOcr2ImageProcessor(size=square), hf.InternVLVideoProcessor()
        processor = hf.InternVLProcessor(images, tokenizer, videos, image_seq_length=4, chat_template=_TEMPLATE)
        return _save(folder, network, config, tokenizer, processor)
    model["vision_config"] = hf.CLIPVisionConfig(**vision)
    sizes = {"size": {"shortest_edge": _SIDE}, "crop_size": square}
    counting = {"patch_size": _PATCH, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    if family == "llava_next":
        grids = {"image_grid_pinpoints": [[_SIDE, 2 * _SIDE], [2 * _SIDE, _SIDE], [2 * _SIDE, 2 * _SIDE]]}
        network, config = hf.LlavaNextForConditionalGeneration, hf.LlavaNextConfig(**model, **grids)
        images, processor_class = hf.LlavaNextImageProcessor(**sizes, **grids), hf.LlavaNextProcessor
    else:
        network, config = hf.LlavaForConditionalGeneration, hf.LlavaConfig(**model)
        images, processor_class = hf.CLIPImageProcessor(**sizes), hf.LlavaProcessor
    return _save(
        folder, network, config, tokenizer, processor_class(images, tokenizer, chat_template=_TEMPLATE, **counting)
    )
