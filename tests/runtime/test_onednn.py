import copy

import pytest
import timm
import torch

from transferlab.runtime import onednn


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("name", ["convnext_atto", "vit_tiny_patch16_224"])
def test_outputs_and_gradients_are_stock_timms(name):
    size = {"img_size": 32} if name.startswith("vit") else {}
    stock = timm.create_model(name, **size).eval().requires_grad_(False)
    fast = copy.deepcopy(stock)
    onednn.swap_in(fast)
    assert any(type(layer) is onednn.OneDnnLinear for layer in fast.modules())
    images = torch.randn(3, 3, 32, 32)
    torch.testing.assert_close(fast(images), stock(images), atol=1e-4, rtol=0)
    images.requires_grad_()
    found, expected = (torch.autograd.grad(each(images).sum(), images) for each in (fast, stock))
    torch.testing.assert_close(found, expected)
