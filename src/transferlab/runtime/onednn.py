"""Linear layers through oneDNN, for inference in fp32 on AMD processors with AVX-512.

There MKL, which PyTorch uses otherwise, leaves the wide registers idle.
"""

import torch
from torch import nn

# In smaller layers, converting to and from oneDNN's layout costs more than it saves.
_LEAST_WEIGHTS = 2**15


class OneDnnLinear(nn.Linear):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if inputs.requires_grad or torch.is_autocast_enabled("cpu"):
            return super().forward(inputs)
        rows = inputs.reshape(-1, self.in_features).to_mkldnn()
        return super().forward(rows).to_dense().view(*inputs.shape[:-1], self.out_features)


def pays() -> bool:
    cpu = torch.cpu.get_capabilities()
    amd = cpu.get("sse4a")  # No other maker has these instructions.
    return bool(amd and cpu.get("avx512_f") and torch.backends.mkldnn.is_available())


def swap_in(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Linear and layer.weight.numel() >= _LEAST_WEIGHTS:
            layer.__class__ = OneDnnLinear
