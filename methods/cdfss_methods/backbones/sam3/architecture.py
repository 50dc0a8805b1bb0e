"""Building SAM3's layers at any size."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, Sam3Config, Sam3Model
from transformers.initialization import no_init_weights

from cdfss_methods.backbones.products import attention
from cdfss_methods.backbones.sam3.network import Network


def _attend(_layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> tuple[Tensor, None]:
    return attention(query, key, value, options["scaling"]).transpose(1, 2), None


AttentionInterface.register("cdfss_unmasked", _attend)


def build(sizes: dict[str, Any]) -> Network:
    """A network whose weights are yet to be filled. `sizes` is a `config.json`; an empty one means Meta's sizes."""
    sizes = copy.deepcopy(sizes.get("detector_config", sizes))
    sizes.get("vision_config", {}).get("backbone_config", {}).setdefault("model_type", "sam3_vit_model")
    config = Sam3Config(**sizes)
    config.vision_config.backbone_config.layer_norm_eps = 1e-5  # Meta's; transformers has 1e-6
    config._attn_implementation = "sdpa"
    with no_init_weights():
        model = Sam3Model(config)
    model.vision_encoder.backbone.config._attn_implementation = "cdfss_unmasked"
    return Network(model).eval().requires_grad_(False)


@torch.no_grad()
def randomise(network: Network, seed: int) -> Network:
    """Seeded weights that keep activations near 1. The library's own leave every mask flat."""
    generator = torch.Generator().manual_seed(seed)
    for _, module in sorted(network.named_modules(), key=lambda pair: pair[0]):
        for name, weight in module.named_parameters(recurse=False):
            if name == "bias":
                weight.zero_()
            elif isinstance(module, nn.LayerNorm | nn.GroupNorm):
                weight.fill_(1)
            elif isinstance(module, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                fan_in = len(weight) if isinstance(module, nn.ConvTranspose2d) else weight[0].numel()
                weight.normal_(std=fan_in**-0.5, generator=generator)
            else:
                weight.normal_(std=0.2 if "position" in name else 1, generator=generator)
    return network
