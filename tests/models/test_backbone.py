import copy

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.nn.functional import interpolate

from sparsebox import InputError
from sparsebox.data import Classes
from sparsebox.data.images import read_image
from sparsebox.models import Architecture, FasterRCNN
from sparsebox.models.backbones.loading import DownloadError, load_network
from sparsebox.models.backbones.staged import Backbone

IMAGES = torch.randint(256, (1, 3, 64, 96), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", ["resnet18", "test_efficientnet", "test_byobnet", "resnetv2_18"])
def test_folding_keeps_outputs_gradients_and_names(name):
    torch.manual_seed(0)
    plain = Backbone(name, "random").eval()
    for module in plain.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
                tensor.data.uniform_(0.3, 0.9)
    folded = copy.deepcopy(plain)
    folded.freeze()
    folded.train()
    assert any(type(module).__name__ == "_FoldedConv" for module in folded.modules())
    assert list(folded.state_dict()) == list(plain.state_dict())
    outputs = [backbone(IMAGES) for backbone in (folded, plain)]
    for ours, expected in zip(*outputs, strict=True):
        assert (ours - expected).norm() <= 1e-4 * expected.norm()
    for output in outputs:
        output[-1].mean().backward()
    trained = {name: parameter for name, parameter in folded.named_parameters() if parameter.requires_grad}
    assert trained and next(iter(plain.state_dict().keys() - {"mean", "std"} - trained.keys()))
    for name, parameter in trained.items():
        expected = plain.get_parameter(name).grad
        assert (parameter.grad - expected).norm() <= 1e-2 * expected.norm()


def test_freezing_a_resnet_leaves_its_last_three_stages_to_learn():
    backbone = Backbone("resnet18", "random")
    backbone.freeze()
    learning = [name for name, parameter in backbone.named_parameters() if parameter.requires_grad]
    assert {name.split(".")[1] for name in learning} == {"layer2", "layer3", "layer4"}
    assert all(backbone.get_parameter(name).ndim == 4 for name in learning)


@pytest.mark.parametrize(
    "name",
    ["test_convnext", "test_vit", "test_mambaout", "test_nfnet", "swin_tiny_patch4_window7_224", "seresnext26d_32x4d"],
)
def test_any_family_of_backbone_detects(name):
    detector = FasterRCNN(Architecture(name, channels=8, head_width=8, proposals=10), Classes.named("ab")).eval()
    detector.backbone.freeze()
    boxes, scores, _ = detector.detect(IMAGES, torch.tensor([[64.0, 96]]), 5)
    assert boxes.shape == (1, 5, 4) and (scores > 0).all()


@pytest.mark.parametrize("suffix", [".safetensors", ".pth"])
def test_weights_come_from_a_local_file(tmp_path, suffix):
    weights = timm.create_model("test_resnet").state_dict()
    (save_file if suffix == ".safetensors" else torch.save)(weights, tmp_path / f"weights{suffix}")
    backbone = Backbone("test_resnet", str(tmp_path / f"weights{suffix}"))
    assert all(tensor.equal(weights[name]) for name, tensor in backbone.body.state_dict().items())


def test_weights_whose_second_half_is_zeros_are_refused(tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), file := tmp_path / "weights.safetensors")
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    with pytest.raises(InputError, match=r"weights\.safetensors is damaged"):
        Backbone("test_resnet", str(file))


def test_weights_of_another_network_are_refused(tmp_path):
    save_file(timm.create_model("test_convnext").state_dict(), tmp_path / "other.safetensors")
    with pytest.raises(InputError, match=r"other\.safetensors"):
        Backbone("test_resnet", str(tmp_path / "other.safetensors"))


@pytest.mark.parametrize(("name", "message"), [("resnet-18", "Did you mean 'resnet18'"), ("local-dir:x", "no timm")])
def test_a_wrong_name_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        Backbone(name, "random")


def test_dinov2_with_resampled_patches_sees_what_the_original_sees_in_a_smaller_image(shared):
    name = "vit_small_patch14_dinov2.lvd142m"
    try:
        ours = load_network(name, "imagenet", num_classes=0).eval()
    except DownloadError:
        pytest.skip("DINOv2's weights cannot be downloaded")
    original = timm.create_model(name, pretrained=True, dynamic_img_size=True).eval()
    photo = torch.tensor(read_image(shared / "data/voc2007/JPEGImages/000338.jpg")).permute(2, 0, 1)[None] / 58 - 2
    with torch.no_grad():
        tokens = [
            network.forward_features(interpolate(photo, (12 * patch, 16 * patch), mode="bicubic", antialias=True))
            for network, patch in ((ours, 16), (original, 14))
        ]
    assert torch.cosine_similarity(*tokens, dim=2).mean() > 0.98
