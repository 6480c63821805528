"""A faster Swin block with timm's weights, outputs and random draws."""

from collections.abc import Callable

import torch
from timm.models.swin_transformer import SwinTransformerBlock
from torch import nn


class CpuBlock(SwinTransformerBlock):
    """Does no work on the images that stochastic depth drops."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self._add(x, lambda kept: self._attn(self.norm1(kept)), self.drop_path1)
        return self._add(x, lambda kept: self.mlp(self.norm2(kept)), self.drop_path2)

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
        if device.type == "cuda":
            block.attn.fused_attn = True  # type: ignore[misc]
        elif device.type == "cpu":
            block.__class__ = CpuBlock
