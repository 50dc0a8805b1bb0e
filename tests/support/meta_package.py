"""Asking Meta's `sam3` package, on a CPU. `python -m support.meta_package`, run in tests/, stores its answers."""

import json
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from safetensors.torch import save_file

from cdfss.inference.meters import without_torchscript
from support import parity_case as case

SMALL_VIT = {"img_size": case.SIDE, "pretrain_img_size": 56, "embed_dim": 32, "num_heads": 2, "window_size": 4}
TWO_BLOCKS = {"depth": 2, "global_att_blocks": (1,)}
SMALL_TEXT = {"width": case.TEXT_WIDTH, "heads": 2, "layers": 2, "vocab_size": len(case.WORDS)}


def build(vit, text):
    """Meta's own builder, with some sizes of the two encoders replaced."""
    with without_torchscript():
        from sam3 import model_builder as builder

    def changed(name, **changes):
        made = getattr(builder, name)
        return patch.object(builder, name, lambda **options: made(**options | changes))

    def tokenize(phrases, context_length):
        return torch.tensor([case.tokenizer().encode(phrase).ids for phrase in phrases])

    with (
        changed("ViT", **vit),
        changed("VETextEncoder", **text),
        changed("PositionEmbeddingSine", precompute_resolution=None),  # these two would precompute on a GPU
        changed("TransformerDecoder", resolution=None),
        patch.object(builder, "SimpleTokenizer", lambda bpe_path: tokenize),
    ):
        return builder.build_sam3_image_model(device="cpu", load_from_HF=False).requires_grad_(False)


def shapes_of(model):
    return {name: list(tensor.shape) for name, tensor in model.state_dict().items() if "freqs_cis" not in name}


@contextmanager
def injected(model, words, texts):
    """Soft words go in before the text encoder. Each decoder layer gets its own text, before the geometry token."""
    with ExitStack() as hooks:
        if words is not None:
            table = model.backbone.language_backbone.encoder.token_embedding

            def replace_words(_module, _inputs, rows):
                return torch.cat([rows[:, :1], words[None], rows[:, 1 + len(words) :]], dim=1)

            hooks.enter_context(table.register_forward_hook(replace_words))
        for layer, text in zip(model.transformer.decoder.layers, [] if texts is None else texts, strict=False):

            def replace_text(_module, args, options, text=text):
                return args, options | {"memory_text": torch.cat([text[:, None], options["memory_text"][len(text) :]])}

            hooks.enter_context(layer.register_forward_pre_hook(replace_text, with_kwargs=True))
        yield


@patch.object(torch.Tensor, "pin_memory", lambda tensor: tensor)
def answers(model, side=case.SIDE, names_only=False):
    from sam3.model.sam3_image_processor import Sam3Processor

    processor = Sam3Processor(model, side, "cpu")
    seen = model.backbone.forward_image(processor.transform(case.image())[None])

    def forward(words=None, texts=None, boxes=None):
        prompt = model._get_dummy_prompt()
        for box in boxes or ():
            prompt.append_boxes(torch.tensor(box).view(1, 1, 4), torch.ones(1, 1, dtype=torch.bool))
        with injected(model, words, texts):
            language = model.backbone.forward_text([case.NAME], device="cpu")
            if texts is not None:
                padding = language["language_features"][case.NAME_TOKENS :]
                language["language_features"] = torch.cat([texts.mean(0)[:, None], padding])
            out = model.forward_grounding(seen | language, processor.find_stage, None, prompt)
        return out["pred_masks"][0], out["pred_logits"][0, :, 0], out["presence_logit_dec"][0]

    if names_only:
        return forward()
    found = case.answers(forward)
    ranked = (found["name scores"].sigmoid() * found["name presence"].sigmoid()).sort(descending=True).values
    threshold = ranked[1:3].mean()  # keeps two queries
    processor.set_confidence_threshold(float(threshold))
    masks = processor.set_text_prompt(case.NAME, processor.set_image(case.image()))["masks"]
    return found | {"union": masks.any(0)[0].clone(), "threshold": threshold}


def seeded(vit=SMALL_VIT | TWO_BLOCKS, text=SMALL_TEXT):
    model = build(vit, text)
    weights = case.seeded_weights(shapes_of(model))
    model.load_state_dict(weights, strict=False)
    return model, weights


if __name__ == "__main__":
    model, _ = seeded()
    save_file(case.thinned(answers(model)), case.STORED, {"shapes": json.dumps(shapes_of(model))})
