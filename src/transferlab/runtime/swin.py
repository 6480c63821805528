"""A faster Swin block with timm's weights, outputs and random draws."""

from collections.abc import Callable
from typing import Any

import torch
from timm.models.swin_transformer import SwinTransformerBlock, window_partition
from torch import nn


class _Reorder(torch.autograd.Function):
    """Permutes tokens. The gradient is the inverse gather, which beats autograd's scatter."""

    @staticmethod
    def forward(
        ctx: Any, tokens: torch.Tensor, order: torch.Tensor, inverse: torch.Tensor
    ) -> torch.Tensor:
        ctx.inverse = inverse
        return tokens.index_select(1, order)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return gradient.index_select(1, ctx.inverse), None, None


class CpuBlock(SwinTransformerBlock):
    """One gather for roll, pad and partition, and no work on what stochastic depth drops."""

    order: torch.Tensor
    inverse: torch.Tensor

    def prepare(self) -> None:
        height, width = self.input_resolution  # type: ignore[misc]
        places = torch.arange(height * width).view(1, height, width, 1)
        places = places.roll([-shift for shift in self.shift_size], (1, 2))
        order = window_partition(places, self.window_size).flatten()
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("inverse", order.argsort(), persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.shape[1] * x.shape[2] != len(self.order):
            return super().forward(x)
        tokens = self._add(x.flatten(1, 2), self._attend, self.drop_path1)
        tokens = self._add(tokens, lambda kept: self.mlp(self.norm2(kept)), self.drop_path2)
        return tokens.view(x.shape)

    def _attend(self, tokens: torch.Tensor) -> torch.Tensor:
        # The CPU's fused attention has no fast backward pass for a learned bias.
        learning = torch.is_grad_enabled() and self.norm1.weight.requires_grad
        self.attn.fused_attn = not learning  # type: ignore[misc]
        windows = _Reorder.apply(self.norm1(tokens), self.order, self.inverse)
        windows = windows.view(-1, self.window_area, tokens.shape[-1])
        attended = self.attn(windows, mask=self.attn_mask).view(tokens.shape)
        return _Reorder.apply(attended, self.inverse, self.order)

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
