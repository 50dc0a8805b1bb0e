"""SAM's image encoder, with its position bias folded into plain attention."""

import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import Block, window_partition, window_unpartition
from torch import Tensor

from cdfss_methods.backbones.products import attention, linear


class FoldedBlock(Block):
    """The stock block's weights and result."""

    def forward(self, x: Tensor) -> Tensor:
        x = x + self._attend(self.norm1(x))
        return x + self.mlp(self.norm2(x))

    def _attend(self, x: Tensor) -> Tensor:
        """(B, H, W, C) -> (B, H, W, C)."""
        attn, grid = self.attn, x.shape[1:3]
        # SAM pads its windows before projecting them. A key bias cancels in the softmax and a value bias passes
        # through it, so without those two the padding stays zero and needs no projecting.
        query_bias, _, value_bias = attn.qkv.bias.chunk(3)
        qkv = linear(x, attn.qkv.weight, F.pad(query_bias, (0, 2 * len(query_bias))))
        if self.window_size:
            qkv, padded = window_partition(qkv, self.window_size)
        query, key, value = qkv.unflatten(-1, (3, attn.num_heads, -1)).permute(3, 0, 4, 1, 2, 5)
        query, key = fold_positions(query, key, attn.rel_pos_h, attn.rel_pos_w, attn.scale)
        mixed = attention(query, key, value.flatten(2, 3), scale=1.0)  # (B, heads, H * W, D)
        mixed = mixed.transpose(1, 2).reshape(*qkv.shape[:3], -1)
        if self.window_size:
            mixed = window_unpartition(mixed, self.window_size, padded, grid)
        return attn.proj(mixed + value_bias.to(mixed.dtype))


def fold_positions(query: Tensor, key: Tensor, rows: Tensor, columns: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """(B, heads, S, S, D) each -> (B, heads, S * S, D + 2 S) each, whose products are the biased logits.

    The bias is a term for the key's row plus one for its column. Queries carry every such term, and keys one-hot codes
    that pick theirs out, so no (S * S, S * S) bias is ever built.
    """
    side = query.shape[2]
    steps = torch.arange(side, device=query.device)
    offsets = steps[:, None] - steps + side - 1
    by_row = torch.einsum("bnhwc,hkc->bnhwk", query, rows[offsets])
    by_column = torch.einsum("bnhwc,wkc->bnhwk", query, columns[offsets])
    eye = torch.eye(side, device=key.device, dtype=key.dtype)
    codes = [code.expand(*key.shape[:-1], side) for code in (eye[:, None], eye[None])]
    return torch.cat([query * scale, by_row, by_column], -1).flatten(2, 3), torch.cat([key, *codes], -1).flatten(2, 3)
