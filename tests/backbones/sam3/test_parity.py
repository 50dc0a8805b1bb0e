"""Our forward pass is Meta's, and the comparison notices each way of breaking it."""

from dataclasses import replace

import pytest
import torch

from cdfss.inference.meters import without_torchscript
from cdfss_methods.backbones.sam3 import meta_names
from cdfss_methods.backbones.sam3.architecture import build
from cdfss_methods.backbones.sam3.model import load_sam3
from cdfss_methods.backbones.sam3.network import Network
from support import meta_package
from support import parity_case as case


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return case.write_meta_checkpoint(tmp_path_factory.mktemp("meta"), case.seeded_weights(case.stored()[0]))


@pytest.fixture
def meta():
    with without_torchscript():
        pytest.importorskip("sam3.model_builder", reason="needs the sam3 extra")


def disagreements(sam3):
    _, metas = case.stored()
    return case.disagreements(case.thinned(case.our_answers(sam3, metas["threshold"])), metas)


def test_outputs_and_gradients_equal_metas_stored_ones(checkpoint):
    assert disagreements(load_sam3(case.runtime(checkpoint))) == {}


def test_the_stored_outputs_are_not_flat():
    _, metas = case.stored()
    assert metas["name masks"].std() > 1 and metas["name scores"].std() > 0.05
    assert 0.05 < metas["union"].float().mean() < 0.95


def test_dropping_the_geometry_token_is_noticed(checkpoint, monkeypatch):
    decode = Network.decode
    monkeypatch.setattr(
        Network, "decode", lambda self, seen, text: decode(self, replace(seen, geometry=seen.geometry[:, :-1]), text)
    )
    assert disagreements(load_sam3(case.runtime(checkpoint)))["name masks"] > 0.1


def test_reversing_the_layers_texts_is_noticed(checkpoint, monkeypatch):
    decode = Network.decode
    monkeypatch.setattr(Network, "decode", lambda self, seen, text: decode(self, seen, text.flip(1)))
    assert set(disagreements(load_sam3(case.runtime(checkpoint)))) == {
        f"texts {part}" for part in ("masks", "scores", "presence", "gradient")
    }


def test_swapping_two_norms_is_noticed(checkpoint, monkeypatch):
    _, steps = meta_names._PARTS["transformer.decoder."]
    monkeypatch.setitem(steps, "norm1", "self_attn_layer_norm")
    monkeypatch.setitem(steps, "norm2", "vision_cross_attn_layer_norm")
    assert disagreements(load_sam3(case.runtime(checkpoint)))["name masks"] > 0.1


def test_the_librarys_norm_epsilon_is_noticed(checkpoint):
    sam3 = load_sam3(case.runtime(checkpoint))
    sam3.network.model.vision_encoder.backbone.layer_norm.eps = 1e-6
    assert "name masks" in disagreements(sam3)


@pytest.mark.live_sam3
def test_outputs_and_gradients_equal_metas_live_ones(meta, checkpoint):
    model, _ = meta_package.seeded()
    metas = meta_package.answers(model)
    assert case.disagreements(case.our_answers(load_sam3(case.runtime(checkpoint)), metas["threshold"]), metas) == {}
    shapes, stored = case.stored()
    assert shapes == meta_package.shapes_of(model)
    assert case.disagreements(case.thinned(metas), stored) == {}


@pytest.mark.live_sam3
@pytest.mark.full_size
def test_metas_full_size_tensors_fill_the_default_model_exactly(meta):
    converted = meta_names.from_meta(meta_package.build({}, {}).state_dict())
    wanted = build({}).model.state_dict()
    assert {name: converted[name].shape for name in wanted} == {name: tensor.shape for name, tensor in wanted.items()}
    assert all("freqs_cis" in name or ".points_" in name for name in converted.keys() - wanted.keys())


@pytest.mark.live_sam3
@pytest.mark.full_size
def test_masks_equal_metas_at_the_real_image_size_and_widths(meta, tmp_path):
    """Two blocks of each encoder stand for all, so a windowed and a global block meet the real 72 x 72 grid."""
    model, weights = meta_package.seeded(meta_package.TWO_BLOCKS, {"layers": 2, "vocab_size": len(case.WORDS)})
    sizes = {
        "vision_config": {"backbone_config": {"num_hidden_layers": 2, "global_attn_indexes": [1]}},
        "text_config": build({}).model.config.text_config.to_dict()
        | {"num_hidden_layers": 2, "vocab_size": len(case.WORDS)},
    }
    sam3 = load_sam3(case.runtime(case.write_meta_checkpoint(tmp_path, weights, sizes)))
    ours = sam3.decode(sam3.encode([case.image()]), sam3.encode_text(case.NAME))
    with torch.no_grad():
        metas = meta_package.answers(model, 1008, names_only=True)
    torch.testing.assert_close((ours.masks()[0], ours.scores[0], ours.presence), metas, rtol=0, atol=1e-3)
