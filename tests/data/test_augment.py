import pytest
import torch
from scipy import stats
from torchvision.transforms import RandomResizedCrop

from transferlab.config import Settings
from transferlab.data import augment
from transferlab.runtime.view import View


@pytest.mark.parametrize("aspect", [0.6, 1.0, 1.5, 5.0])
def test_crops_are_distributed_as_torchvisions(aspect):
    torch.manual_seed(0)
    maps = augment.draw(torch.full((1500,), aspect), Settings(crop="center"))
    image = torch.empty(1, 1000, int(1000 * aspect))
    boxes = torch.tensor(
        [RandomResizedCrop.get_params(image, (0.4, 1), (3 / 4, 4 / 3)) for _ in maps]
    )
    for ours, theirs in (
        (maps[:, 0, 0].abs(), boxes[:, 3] / image.shape[2]),
        (maps[:, 1, 1], boxes[:, 2] / 1000),
    ):
        assert stats.wasserstein_distance(ours, theirs) < 0.01
    assert (maps[:, :, :2].abs().sum(2) + maps[:, :, 2].abs() <= 1 + 1e-6).all()
    assert (maps[:, 0, 0] < 0).float().mean() == pytest.approx(0.5, abs=0.05)


def test_no_flip_means_none():
    assert (augment.draw(torch.ones(200), Settings(flip=False))[:, 0, 0] > 0).all()


def test_a_map_takes_the_part_that_it_names():
    pixels = torch.randint(0, 256, (1, 3, 8, 8), dtype=torch.uint8)
    top_right_mirrored = torch.tensor([[[-0.5, 0, 0.5], [0, 0.5, -0.5]]])
    expected = pixels[..., :4, 4:].flip(-1) / 255
    torch.testing.assert_close(augment.apply(pixels, top_right_mirrored, View(4, 4)), expected)


@pytest.mark.parametrize("aspect", [0.25, 4.0])
def test_with_no_crop_training_sees_the_squeezed_whole_as_scoring_does(aspect):
    settings = Settings(crop="none", crop_scale=1, flip=False)
    maps = augment.draw(torch.full((50,), aspect), settings)
    torch.testing.assert_close(maps, torch.eye(2, 3).expand(50, 2, 3))
