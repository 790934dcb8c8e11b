"""Train the network of `irisdex.encoder.regions` on generated eyes, on a CPU.

    python training/train.py OUT.onnx

Needs `pip install torch onnx`. A released encoder's network never changes:
give a new network a new file name and a new encoder version.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from eyes import Random, spread, training_eye
from torch import Tensor, nn
from torch.nn import functional

from irisdex.encoder.geometry import Array, blur
from irisdex.encoder.regions import SIDE, network_input

BATCH = 16


class Layer(nn.Module):
    """A 3 x 3 convolution, normalised and rectified. Its weights are a matrix, as Muon needs."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, size: int = 3) -> None:
        super().__init__()
        self.shape, self.stride, self.padding = (
            (outputs, inputs, size, size),
            stride,
            (size - 1) // 2,
        )
        self.weight = nn.Parameter(
            torch.randn(outputs, inputs * size * size) * 0.5 / (size * inputs**0.5)
        )
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.conv2d(x, self.weight.view(self.shape), None, self.stride, self.padding)
        return functional.relu(self.norm(x), inplace=True)


class Network(nn.Module):
    """A small U-Net. It gives seven planes of logits at half the input's resolution.

    They are the pupil, the iris, the lids' opening, and the clutter in a cell's four pixels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down2 = Layer(2, 16, 2, size=4)
        self.down4 = nn.Sequential(Layer(16, 32, 2, size=2), Layer(32, 16))
        self.down8 = nn.Sequential(Layer(16, 32, 2), Layer(32, 32))
        self.down16 = nn.Sequential(Layer(32, 48, 2), Layer(48, 48), Layer(48, 48), Layer(48, 32))
        self.up8 = nn.Sequential(Layer(32, 32), Layer(32, 16))
        self.up4 = nn.Sequential(Layer(16, 16), Layer(16, 16))
        self.up2 = Layer(16, 16, size=1)
        self.out = nn.Conv2d(16, 7, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        half = self.down2(x)
        quarter = self.down4(half)
        eighth = self.down8(quarter)
        eighth = self.up8(eighth + doubled(self.down16(eighth)))
        quarter = self.up4(quarter + doubled(eighth))
        return self.out(self.up2(half + doubled(quarter)))


def doubled(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


def varied(rng: Random, picture: Array, maps: Array) -> tuple[Array, Array]:
    """One eye as another camera would give it: flipped or on its side, with its own noise."""
    planes = np.concatenate([picture[None], maps])
    if rng.random() < 0.5:
        planes = planes[:, :, ::-1]
    if rng.random() < 0.25:
        planes = planes[:, ::-1]
    if rng.random() < 0.06:
        planes = planes.transpose(0, 2, 1)
    planes = np.ascontiguousarray(planes) / np.float32(255)
    grey = 255 * planes[0] ** spread(rng, 0.65, 1.5)
    grain = blur(rng.standard_normal(grey.shape, np.float32), *[int(rng.integers(3, 10)) / 10] * 2)
    return network_input(grey + spread(rng, 0.5, 7) * grain), planes[1:]


def loss_of(logits: Tensor, maps: Tensor) -> Tensor:
    regions = functional.interpolate(maps[:, :3], scale_factor=0.5, mode="bilinear")
    clutter = functional.pixel_unshuffle(maps[:, 3:], 2)
    # Mistakes matter on the iris, and clutter only where the iris shows.
    on_iris = 0.25 + regions[:, 1:2]
    showing = 0.02 + regions[:, 1:2] * regions[:, 2:3]
    entropy = functional.binary_cross_entropy_with_logits
    return (
        2 * entropy(logits[:, :2], regions[:, :2])
        + entropy(logits[:, 2:3], regions[:, 2:3], on_iris)
        + entropy(logits[:, 3:], clutter, showing)
    )


def train(eyes: list[tuple[Array, Array]], steps: int) -> Network:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    network = Network()
    matrices = [each for each in network.parameters() if each.ndim == 2]
    others = [each for each in network.parameters() if each.ndim != 2]
    optimisers = [
        torch.optim.Muon(matrices, lr=0.02, weight_decay=0.02, momentum=0.9),
        torch.optim.AdamW(others, lr=0.01, weight_decay=0, fused=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            each, lambda step: min((step + 1) / 30, 1, 1.4 * (1 - step / steps))
        )
        for each in optimisers
    ]
    losses = []
    for step in range(1, steps + 1):
        batch = [varied(rng, *eyes[each]) for each in rng.integers(len(eyes), size=BATCH)]
        inputs, maps = (torch.from_numpy(np.stack(each)) for each in zip(*batch, strict=True))
        loss = loss_of(network(inputs.contiguous(memory_format=torch.channels_last)), maps)
        network.zero_grad()
        loss.backward()
        for each in (*optimisers, *schedules):
            each.step()
        losses.append(loss.item())
        if step % 100 == 0:
            print(f"step {step}: loss {np.mean(losses[-100:]):.4f}", flush=True)
    return network.eval()


def export(network: Network, path: Path) -> None:
    example = (torch.zeros(1, 2, SIDE, SIDE),)
    torch.onnx.export(network, example, path, opset_version=13, dynamo=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--eyes", type=int, default=9000)
    parser.add_argument("--steps", type=int, default=3200)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    export(train([training_eye(seed) for seed in range(options.eyes)], options.steps), options.out)


if __name__ == "__main__":
    main()
