"""The `paper` detector, with its backbone, feature pyramid and anchors."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from weldsight.networks.defects.branched_resnet import BranchedConv
from weldsight.networks.defects.fpn import ShallowFusion, TopDownPathway
from weldsight.networks.defects.guided_anchors import AnchorMap
from weldsight.networks.defects.paper import PaperDetector
from weldsight.runtime.model_card import DetectorConfig

CONFIG = DetectorConfig(preset="paper", class_count=3, side_px=64, shapes_px=((4, 8), (64, 8)))


@pytest.fixture(autouse=True)
def _seed_torch_and_disable_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return PaperDetector(CONFIG).eval()


def count_branched_convs(network):
    return sum(isinstance(module, BranchedConv) for module in network.modules())


def test_outputs_have_expected_shapes_and_candidates_are_inside_image(network):
    images = 255 * torch.rand(1, 3, 64, 96)
    candidates, occlusion_logits, outline_logits = network(images)
    assert candidates.shape == (1, 300, 4 + 3)
    assert (occlusion_logits.shape, outline_logits.shape) == ((1, 1, 8, 12), (1, 1, 16, 24))
    assert (candidates >= 0).all()
    assert (candidates <= torch.tensor([96, 64, 96, 64, 1, 1, 1])).all()
    assert network.extract_features(images).shape == (1, network.feature_channels, 4, 6)


def test_anchors_start_at_geometric_mean_of_priors(network):
    (anchor_map,) = network.compute_dense_outputs(torch.zeros(1, 3, 64, 64)).anchor_maps
    sizes_px = anchor_map.decode_sizes_px(anchor_map.locate_cells(torch.tensor([[64.0, 30.0]])))
    torch.testing.assert_close(sizes_px, torch.tensor([[16.0, 8.0]]))


def test_anchor_selection_prefers_local_maxima_to_their_neighbors():
    logits = torch.zeros(4, 8)
    logits[1, 1], logits[1, 2], logits[3, 6] = 9, 8, 2
    anchor_map = AnchorMap(logits, torch.tensor([20.0, 6.0]).log()[:, None, None].expand(2, 4, 8))
    actual_px = anchor_map.decode_anchors_px(anchor_map.select_top_cells(2))
    torch.testing.assert_close(actual_px, torch.tensor([[-4.0, 3, 16, 9], [16, 11, 36, 17]]))


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
def test_branches_start_at_zero_and_add_to_output(stride, dilation):
    square = nn.Conv2d(4, 4, 3, stride, padding=dilation, dilation=dilation, bias=False)
    branched, features = BranchedConv(square), torch.randn(1, 4, 8, 8)
    assert torch.equal(branched(features), square(features))
    row = functional.conv2d(
        features, branched.row.normal_(), stride=stride, padding=(0, dilation), dilation=dilation
    )
    column = functional.conv2d(
        features, branched.column.normal_(), stride=stride, padding=(dilation, 0), dilation=dilation
    )
    torch.testing.assert_close(branched(features), square(features) + row + column)


def test_folding_branches_preserves_features(network):
    for name, parameter in network.backbone.named_parameters():
        # The last batch norm of a new block has zero scale, which would mask the branches.
        if name.endswith(("row", "column", "bn3.weight")):
            parameter.normal_(0, 0.05)
    folded, images = network.fold_branches(), 255 * torch.rand(1, 3, 64, 64)
    assert (count_branched_convs(network), count_branched_convs(folded)) == (4 + 6 + 2, 0)
    torch.testing.assert_close(folded.extract_features(images), network.extract_features(images))


def test_frozen_backbone_stays_in_evaluation_mode(network, monkeypatch):
    monkeypatch.setattr(network.backbone, "freeze_batch_norm", True)
    network.train()
    training_flags = network.backbone.stem.training, network.top.training
    network.eval()
    assert training_flags == (False, True)


def test_shallow_features_start_with_weight_1_3_and_are_masked_by_occlusion():
    fusion = ShallowFusion(4, 4).eval()
    fusion.lateral = nn.Identity()
    shallow, deep = torch.ones(1, 4, 1, 2), torch.zeros(1, 4, 1, 2)
    fused = fusion(shallow, deep, occlusion=torch.tensor([0.0, 1.0]))
    assert fused[0, 0, 0].tolist() == pytest.approx([1.3 / 2.3, 0])


@pytest.mark.parametrize("fusion", [True, False])
def test_pyramid_depends_on_shallow_features_only_with_fusion(fusion):
    pyramid = TopDownPathway(8, fusion).eval()
    top, occlusion = torch.randn(1, 8, 2, 2), torch.zeros(1, 1, 4, 4)
    first, second = (
        pyramid(torch.randn(1, 256, 8, 8), torch.randn(1, 512, 4, 4), top, occlusion)[0]
        for _ in range(2)
    )
    assert torch.equal(first, second) != fusion
