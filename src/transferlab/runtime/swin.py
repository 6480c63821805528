"""A faster Swin block with timm's weights, outputs and random draws."""

from collections.abc import Callable
from typing import Any

import torch
from timm.models.swin_transformer import SwinTransformerBlock, window_partition
from torch import nn


class _WindowAttention(torch.autograd.Function):
    """Attention from and to tokens in the picture's own order.

    One gather does the work of timm's roll, partition and split into heads, and scores keep the
    number format of the queries throughout. Each gradient is the inverse gather.
    """

    @staticmethod
    def forward(ctx: Any, qkv: torch.Tensor, bias: torch.Tensor, block: "CpuBlock") -> torch.Tensor:
        q, k, v = packed = block.to_windows(qkv, parts=3)
        scores = (q @ k.mT).view(len(qkv), -1, *bias.shape[1:])
        torch.add(bias.to(scores.dtype), scores, alpha=block.attn.scale, out=scores)
        shares = scores.softmax(-1).flatten(0, 2)
        ctx.block, ctx.bias_shape = block, bias.shape
        ctx.save_for_backward(packed, shares)
        return block.to_tokens((shares @ v)[None])

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        (packed, shares), block = ctx.saved_tensors, ctx.block
        (q, k, v), (of_output,) = packed, block.to_windows(gradient, parts=1)
        # Autograd's own kernel. Written out, it rounds differently and is half as fast in bf16.
        through_softmax = torch.ops.aten._softmax_backward_data
        of_scores = through_softmax(of_output @ v.mT, shares, -1, shares.dtype)
        of_q, of_k, of_v = of_packed = torch.empty_like(packed)
        of_q.baddbmm_(of_scores, k, beta=0, alpha=block.attn.scale)
        of_k.baddbmm_(of_scores.mT, q, beta=0, alpha=block.attn.scale)
        torch.bmm(shares.mT, of_output, out=of_v)
        return block.to_tokens(of_packed), of_scores.view(-1, *ctx.bias_shape).sum(0), None


class CpuBlock(SwinTransformerBlock):
    """Fewer passes over memory, and no work on what stochastic depth drops."""

    order: torch.Tensor  # For each window, head and place in the window, the row that goes there.
    inverse: torch.Tensor

    def prepare(self) -> None:
        height, width = self.input_resolution  # type: ignore[misc]
        rows = torch.arange(height * width * self.attn.num_heads).view(1, height, width, -1)
        rows = rows.roll([-shift for shift in self.shift_size], (1, 2))
        order = window_partition(rows, self.window_size).flatten(1, 2).mT.flatten()
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("inverse", order.argsort(), persistent=False)

    def to_windows(self, tokens: torch.Tensor, parts: int) -> torch.Tensor:
        """From (images, tokens, parts x heads x width) to (parts, windows, places, width)."""
        heads = self.attn.num_heads
        width = tokens.shape[-1] // (parts * heads)
        within = self.order // heads * (parts * heads) + self.order % heads
        images = torch.arange(len(tokens))[:, None] * (parts * len(within))
        rows = (torch.arange(parts) * heads)[:, None, None] + images + within
        gathered = tokens.reshape(-1, width).index_select(0, rows.flatten())
        return gathered.view(parts, -1, self.window_area, width)

    def to_tokens(self, windows: torch.Tensor) -> torch.Tensor:
        """The inverse of `to_windows`."""
        (parts, _, _, width), heads = windows.shape, self.attn.num_heads
        starts = torch.arange(0, windows.numel() // width, len(self.order)).view(parts, -1)
        rows = starts.T[:, None, :, None] + self.inverse.view(-1, 1, heads)
        gathered = windows.reshape(-1, width).index_select(0, rows.flatten())
        return gathered.view(len(rows), -1, parts * heads * width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.shape[1] * x.shape[2] * self.attn.num_heads != len(self.order):
            return super().forward(x)
        tokens = self._add(x.flatten(1, 2), self._attend, self.drop_path1)
        tokens = self._add(tokens, lambda kept: self.mlp(self.norm2(kept)), self.drop_path2)
        return tokens.view(x.shape)

    def _attend(self, tokens: torch.Tensor) -> torch.Tensor:
        table, places = self.attn.relative_position_bias_table, self.attn.relative_position_index
        bias = table[places].permute(2, 0, 1).contiguous()[None]  # type: ignore[index]
        if self.attn_mask is not None:
            bias = bias + self.attn_mask[:, None]  # type: ignore[index]
        qkv = self.attn.qkv(self.norm1(tokens))
        # The CPU's fused attention has no fast gradient for a learned bias, and gains only in fp32.
        if qkv.requires_grad or qkv.dtype != torch.float32:
            return self.attn.proj(_WindowAttention.apply(qkv, bias, self))
        bias = bias.flatten(0, 1)[None].to(qkv.dtype)
        q, k, v = self.to_windows(qkv, parts=3).unflatten(1, (-1, bias.shape[1]))
        attended = nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=bias)
        return self.attn.proj(self.to_tokens(attended.flatten(0, 1)[None]))

    def _add(
        self, tokens: torch.Tensor, branch: Callable[[torch.Tensor], torch.Tensor], drop: nn.Module
    ) -> torch.Tensor:
        keep = 1 - getattr(drop, "drop_prob", 0.0)
        if not self.training or keep == 1:
            return tokens + branch(tokens)
        kept = tokens.new_empty(len(tokens)).bernoulli_(keep).nonzero().flatten()
        if len(kept) == len(tokens):
            return tokens.add(branch(tokens), alpha=1 / keep)
        if len(kept) == 0:
            # The optimiser treats a zero gradient and a missing one differently.
            return tokens + 0 * branch(tokens[:1])
        change = branch(tokens.index_select(0, kept)).to(tokens.dtype)
        return tokens.index_add(0, kept, change, alpha=1 / keep)


def speed_up(model: nn.Module, device: torch.device) -> None:
    for block in model.modules():
        if type(block) is not SwinTransformerBlock:
            continue
        sides = zip(block.input_resolution, block.window_size, strict=True)  # type: ignore[arg-type]
        if device.type == "cuda":
            block.attn.fused_attn = True  # type: ignore[misc]
        elif device.type == "cpu" and not any(side % window for side, window in sides):
            block.__class__ = CpuBlock
            block.prepare()  # type: ignore[operator]
