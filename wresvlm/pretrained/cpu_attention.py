"""Faster attention for vision towers in bfloat16 on a CPU."""

from typing import Any

import torch

_NAME = "wresvlm_by_head"
_SCORES_IN_CACHE = 2**20


def _attend_by_head(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """torch's fused kernel runs at float32's rate here. Plain products do not, and a few heads' scores fit in cache."""
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    causal = options.get("is_causal", getattr(module, "is_causal", True))
    if attention_mask is not None or causal or query.shape != key.shape:
        return sdpa_attention_forward(module, query, key, value, attention_mask, scaling=scaling, **options)
    query = query * (scaling or query.shape[-1] ** -0.5)
    heads = max(1, _SCORES_IN_CACHE // query.shape[2] ** 2)
    groups = zip(*(each.flatten(0, 1).split(heads) for each in (query, key, value)), strict=True)
    attended = torch.cat([(q @ k.mT).softmax(-1) @ v for q, k, v in groups])
    return attended.unflatten(0, query.shape[:2]).transpose(1, 2).contiguous(), None


def use_in_vision_tower(network: Any) -> None:
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.masking_utils import sdpa_mask

    if network.device.type != "cpu" or network.dtype != torch.bfloat16:
        return
    AttentionInterface.register(_NAME, _attend_by_head)
    AttentionMaskInterface.register(_NAME, sdpa_mask)
    network.set_attn_implementation({"vision_config": _NAME} if hasattr(network.config, "vision_config") else _NAME)
