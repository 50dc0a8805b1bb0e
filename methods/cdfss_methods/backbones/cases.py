"""What `bench speed sam` and `bench speed dino` time, beside the libraries' own fp32 calls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cdfss import Runtime
from cdfss.speed import Case

if TYPE_CHECKING:
    from torch import Tensor


def sam(runtime: Runtime) -> list[Case]:
    import torch

    from cdfss_methods.backbones.sam import SIDE, Sam
    from cdfss_methods.backbones.sam.checkpoint import stock_sam

    ours, stock = Sam(runtime), _plain(stock_sam(runtime), runtime)

    def images(batch: int) -> tuple[Tensor]:
        return (_pixels(batch, SIDE, runtime),)

    def stock_encode(pixels: Tensor) -> Tensor:
        return torch.cat([stock.image_encoder(one) for one in pixels.split(1)])  # its attention takes 1 GB an image

    def prompts(batch: int) -> tuple[Tensor, Tensor]:
        return ours.features(*images(1))[0], torch.rand(batch, 1, 2, device=runtime.device) * SIDE

    def stock_decode(embedding: Tensor, points: Tensor) -> Tensor:
        tokens, dense = stock.prompt_encoder((points, torch.ones_like(points[..., 0])), None, None)
        return stock.mask_decoder(embedding[None], stock.prompt_encoder.get_dense_pe(), tokens, dense, False)[0]

    return [
        Case("encode", ours.features, stock_encode, images, batch_sizes=_batches(runtime)),
        Case("decode", lambda *inputs: ours.decode(*inputs).logits, stock_decode, prompts, "prompt", (1, 64)),
    ]


def dino(runtime: Runtime) -> list[Case]:
    from cdfss_methods.backbones.dino import Dino, stock_dino

    ours, stock = Dino(runtime), _plain(stock_dino(runtime), runtime)
    return [
        Case(
            "encode",
            lambda pixels: ours.features(pixels, norm=True).flatten(1, 3),
            lambda pixels: stock.forward_features(pixels)[:, stock.num_prefix_tokens :],
            lambda batch: (_pixels(batch, 518, runtime),),
            batch_sizes=_batches(runtime),
        )
    ]


def _plain(model: Any, runtime: Runtime) -> Any:
    return model.eval().requires_grad_(False).to(runtime.device)


def _batches(runtime: Runtime) -> tuple[int, ...]:
    return (1,) if runtime.device == "cpu" else (1, 8)


def _pixels(batch: int, side: int, runtime: Runtime) -> Tensor:
    """Smooth noise, which is nearer to a picture than white noise is."""
    import torch

    return torch.nn.functional.interpolate(torch.randn(batch, 3, 16, 16), (side, side), mode="bicubic").to(
        runtime.device
    )
