"""From the names in Meta's `sam3.pt` to those of `transformers`."""

import re
from collections.abc import Mapping

from torch import Tensor

_MLP = {"linear1": "mlp.fc1", "linear2": "mlp.fc2"}
_ENCODER_LAYER = {**_MLP, "cross_attn_image": "cross_attn", **{f"norm{n}": f"layer_norm{n}" for n in (1, 2, 3)}}

# Meta's prefix: (the new prefix, the renamed steps of the path under it). The first prefix that fits counts.
_PARTS: dict[str, tuple[str, dict[str, str]]] = {
    "backbone.vision_backbone.trunk.": (
        "vision_encoder.backbone.",
        {
            "pos_embed": "embeddings.position_embeddings",
            "patch_embed": "embeddings.patch_embeddings",
            "ln_pre": "layer_norm",
            "blocks": "layers",
            "attn": "attention",
            "norm1": "layer_norm1",
            "norm2": "layer_norm2",
        },
    ),
    "backbone.vision_backbone.convs.": (
        "vision_encoder.neck.fpn_layers.",
        {
            "dconv_2x2": "scale_layers.0",
            "dconv_2x2_0": "scale_layers.0",
            "dconv_2x2_1": "scale_layers.2",
            "conv_1x1": "proj1",
            "conv_3x3": "proj2",
        },
    ),
    "backbone.language_backbone.resizer.": ("text_projection.", {}),
    "backbone.language_backbone.encoder.text_projection": ("text_encoder.text_projection.weight", {}),
    "backbone.language_backbone.encoder.": (
        "text_encoder.text_model.",
        {
            "token_embedding": "embeddings.token_embedding",
            "positional_embedding": "embeddings.position_embedding.weight",
            "transformer": "encoder",
            "resblocks": "layers",
            "attn": "self_attn",
            "ln_1": "layer_norm1",
            "ln_2": "layer_norm2",
            "c_fc": "fc1",
            "c_proj": "fc2",
            "ln_final": "final_layer_norm",
        },
    ),
    "geometry_encoder.": (
        "geometry_encoder.",
        {
            **_ENCODER_LAYER,
            "encode": "layers",
            "img_pre_norm": "vision_layer_norm",
            "norm": "prompt_layer_norm",
            "encode_norm": "output_layer_norm",
        },
    ),
    "transformer.encoder.": ("detr_encoder.", _ENCODER_LAYER),
    "transformer.decoder.": (
        "detr_decoder.",
        {
            **_MLP,
            "ca_text": "text_cross_attn",
            "cross_attn": "vision_cross_attn",
            "norm2": "self_attn_layer_norm",  # Meta's numbers are not the order of use
            "catext_norm": "text_cross_attn_layer_norm",
            "norm1": "vision_cross_attn_layer_norm",
            "norm3": "mlp_layer_norm",
            "norm": "output_layer_norm",
            "bbox_embed": "box_head",
            "boxRPB_embed_x": "box_rpb_embed_x",
            "boxRPB_embed_y": "box_rpb_embed_y",
            "presence_token_head": "presence_head",
            "presence_token_out_norm": "presence_layer_norm",
        },
    ),
    "dot_prod_scoring.prompt_mlp.out_norm.": ("dot_product_scoring.text_mlp_out_norm.", {}),
    "dot_prod_scoring.": (
        "dot_product_scoring.",
        {"prompt_mlp": "text_mlp", "prompt_proj": "text_proj", "hs_proj": "query_proj"},
    ),
    "segmentation_head.mask_predictor.mask_embed.": ("mask_decoder.mask_embedder.", {}),
    "segmentation_head.": (
        "mask_decoder.",
        {
            "instance_seg_head": "instance_projection",
            "semantic_seg_head": "semantic_projection",
            "cross_attend_prompt": "prompt_cross_attn",
            "cross_attn_norm": "prompt_cross_attn_norm",
        },
    ),
}


def from_meta(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The detector's tensors, named as Meta's image model has them, in the names and layouts of `Sam3Model`."""
    converted: dict[str, Tensor] = {}
    for old, tensor in tensors.items():
        name = _renamed(old)
        if fused := re.fullmatch(r"(.+\.)(?:qkv\.|in_proj_)(weight|bias)", name):
            thirds = zip("qkv", tensor.tensor_split(3), strict=True)
            converted |= {f"{fused[1]}{letter}_proj.{fused[2]}": third for letter, third in thirds}
        elif name.endswith("position_embeddings") and tensor.dim() == 3:
            converted[name] = tensor[:, 1:]  # the class token's row is never used
        elif name == "text_encoder.text_projection.weight":
            converted[name] = tensor.t()
        else:
            converted[name] = tensor
    return converted


def _renamed(old: str) -> str:
    prefix = next((prefix for prefix in _PARTS if old.startswith(prefix)), None)
    if prefix is None:
        return old
    new, steps = _PARTS[prefix]
    name = new + ".".join(steps.get(step, step) for step in old.removeprefix(prefix).split("."))
    name = name.replace("patch_embeddings.proj.", "patch_embeddings.projection.")
    name = name.replace("attention.proj.", "attention.o_proj.")
    if not name.startswith("text_encoder."):
        name = name.replace(".out_proj.", ".o_proj.")
    return re.sub(r"(_head|_embed_[xy]|text_mlp)\.layers\.(\d)", lambda at: f"{at[1]}.layer{int(at[2]) + 1}", name)
