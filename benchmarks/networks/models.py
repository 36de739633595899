"""Small, realistic networks with seeded random weights.

NETWORKS maps a name to a function that returns (module in eval mode, example input). Batch norms have non-trivial
statistics, biases are not zero, and the weights are scaled so that the signal neither dies nor saturates.
"""

# mypy: allow-subclassing-any, allow-untyped-decorators

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv_bn_relu(
    c_in: int, c_out: int, kernel: int = 3, stride: int = 1, groups: int = 1, activation: type = nn.ReLU
) -> list[nn.Module]:
    conv = nn.Conv2d(c_in, c_out, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(c_out), activation()]


def double_conv(c_in: int, c_out: int) -> nn.Module:
    return nn.Sequential(*conv_bn_relu(c_in, c_out), *conv_bn_relu(c_out, c_out))


class UNet(nn.Module):
    """Two levels, with max pools, skip concatenations and a sigmoid mask. It enlarges by deconvolution or by Resize."""

    def __init__(self, width: int = 16, bilinear: bool = False) -> None:
        super().__init__()

        def up(c: int) -> nn.Module:
            if bilinear:
                return nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(c, c // 2, 1))
            return nn.ConvTranspose2d(c, c // 2, 2, 2)

        self.enc1, self.pool1 = double_conv(3, width), nn.MaxPool2d(2)
        self.enc2, self.pool2 = double_conv(width, 2 * width), nn.MaxPool2d(2)
        self.mid = double_conv(2 * width, 4 * width)
        self.up2, self.dec2 = up(4 * width), double_conv(4 * width, 2 * width)
        self.up1, self.dec1 = up(2 * width), double_conv(2 * width, width)
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        skip1 = self.enc1(x)
        skip2 = self.enc2(self.pool1(skip1))
        x = self.mid(self.pool2(skip2))
        x = self.dec2(torch.cat([skip2, self.up2(x)], 1))
        x = self.dec1(torch.cat([skip1, self.up1(x)], 1))
        return torch.sigmoid(self.head(x))


def dcgan(latent: int = 100, width: int = 64) -> nn.Module:
    """A generator of 64 x 64 pictures."""
    layers = [nn.ConvTranspose2d(latent, 8 * width, 4, bias=False), nn.BatchNorm2d(8 * width), nn.ReLU()]
    for c in (8 * width, 4 * width, 2 * width):
        layers += [nn.ConvTranspose2d(c, c // 2, 4, 2, 1, bias=False), nn.BatchNorm2d(c // 2), nn.ReLU()]
    return nn.Sequential(*layers, nn.ConvTranspose2d(width, 3, 4, 2, 1), nn.Tanh())


def dense_gan(latent: int = 64) -> nn.Module:
    """A generator of 28 x 28 pictures that starts with a dense layer and a reshape."""
    return nn.Sequential(
        nn.Linear(latent, 64 * 7 * 7),
        nn.BatchNorm1d(64 * 7 * 7),
        nn.LeakyReLU(0.2),
        nn.Unflatten(1, (64, 7, 7)),
        nn.ConvTranspose2d(64, 32, 5, 2, 2, 1),
        nn.BatchNorm2d(32),
        nn.LeakyReLU(0.2),
        nn.ConvTranspose2d(32, 1, 5, 2, 2, 1),
        nn.Tanh(),
    )


class CausalConv(nn.Conv1d):
    """Pads on the left with zeros, which exports as Pad and then Conv."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(F.pad(x, ((self.kernel_size[0] - 1) * self.dilation[0], 0)))


class CausalUp(nn.ConvTranspose1d):
    """Trims on the right, which exports as ConvTranspose and then Slice."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)[..., : self.stride[0] - self.kernel_size[0]]


class Snake(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(1, channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + torch.sin(self.alpha * x) ** 2 / (self.alpha + 1e-9)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def codec_decoder(
    activation: Callable[[int], nn.Module], latent: int = 64, width: int = 256, strides: tuple[int, ...] = (8, 5, 4, 2)
) -> nn.Module:
    """A causal decoder in the style of SEANet, 320 samples a frame. `activation` takes a number of channels."""
    layers = [CausalConv(latent, width, 7)]
    for stride in strides:
        c = width // 2
        layers += [activation(width), CausalUp(width, c, 2 * stride, stride)]
        layers += [
            Residual(activation(c), CausalConv(c, c // 2, 3, dilation=d), activation(c // 2), nn.Conv1d(c // 2, c, 1))
            for d in (1, 3)
        ]
        width = c
    return nn.Sequential(*layers, activation(width), CausalConv(width, 1, 7), nn.Tanh())


def fsrcnn(scale: int = 3, wide: int = 56, narrow: int = 12, depth: int = 4) -> nn.Module:
    layers = [nn.Conv2d(1, wide, 5, padding=2), nn.PReLU(wide), nn.Conv2d(wide, narrow, 1), nn.PReLU(narrow)]
    for _ in range(depth):
        layers += [nn.Conv2d(narrow, narrow, 3, padding=1), nn.PReLU(narrow)]
    layers += [nn.Conv2d(narrow, wide, 1), nn.PReLU(wide)]
    return nn.Sequential(*layers, nn.ConvTranspose2d(wide, 1, 9, scale, 4, scale - 1))


def espcn(scale: int = 3) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 64, 5, padding=2),
        nn.Tanh(),
        nn.Conv2d(64, 32, 3, padding=1),
        nn.Tanh(),
        nn.Conv2d(32, scale * scale, 3, padding=1),
        nn.PixelShuffle(scale),
    )


class StridedUNet(nn.Module):
    """In the style of pix2pix: it shrinks by strided convolutions, and activates each skip after the concatenation."""

    def __init__(self, widths: tuple[int, int, int] = (16, 32, 64)) -> None:
        super().__init__()
        a, b, c = widths
        self.down1 = nn.Conv2d(3, a, 4, 2, 1)
        self.down2 = nn.Sequential(nn.LeakyReLU(0.2), nn.Conv2d(a, b, 4, 2, 1), nn.BatchNorm2d(b))
        self.down3 = nn.Sequential(nn.LeakyReLU(0.2), nn.Conv2d(b, c, 4, 2, 1))
        self.up3 = nn.Sequential(nn.ReLU(), nn.ConvTranspose2d(c, b, 4, 2, 1), nn.BatchNorm2d(b))
        self.up2 = nn.Sequential(nn.ReLU(), nn.ConvTranspose2d(2 * b, a, 4, 2, 1), nn.BatchNorm2d(a))
        self.up1 = nn.Sequential(nn.ReLU(), nn.ConvTranspose2d(2 * a, 3, 4, 2, 1), nn.Tanh())

    def forward(self, x: Tensor) -> Tensor:
        skip1 = self.down1(x)
        skip2 = self.down2(skip1)
        x = self.up3(self.down3(skip2))
        x = self.up2(torch.cat([skip2, x], 1))
        return self.up1(torch.cat([skip1, x], 1))


class SqueezeExcite(nn.Sequential):
    def __init__(self, c: int) -> None:
        super().__init__(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(c, c // 4, 1), nn.ReLU(), nn.Conv2d(c // 4, c, 1), nn.Hardsigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x)


def mobile_segmenter(classes: int = 4) -> nn.Module:
    """A camera segmenter: strided and depthwise convolutions, hard swish, squeeze-and-excite, Resize and Softmax."""

    def block(c_in: int, c_out: int, stride: int) -> nn.Module:
        c = 3 * c_in
        layers = conv_bn_relu(c_in, c, 1, activation=nn.Hardswish) + conv_bn_relu(c, c, 3, stride, c, nn.Hardswish)
        layers += [SqueezeExcite(c), nn.Conv2d(c, c_out, 1, bias=False), nn.BatchNorm2d(c_out)]
        return (Residual if stride == 1 and c_in == c_out else nn.Sequential)(*layers)

    return nn.Sequential(
        *conv_bn_relu(3, 16, 3, 2, activation=nn.Hardswish),
        block(16, 24, 2),
        block(24, 24, 1),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.ConvTranspose2d(24, classes, 2, 2),
        nn.Softmax(1),
    )


def volume_surrogate(width: int = 8) -> nn.Module:
    """A solver's 3D correction: a periodic domain, an average pool, GELU and a residual."""
    return Residual(
        nn.Conv3d(4, width, 3, padding=1, padding_mode="circular"),
        nn.BatchNorm3d(width),
        nn.GELU(),
        nn.AvgPool3d(2),
        nn.Conv3d(width, 2 * width, 3, padding=1, padding_mode="circular"),
        nn.GELU(),
        nn.ConvTranspose3d(2 * width, 4, 2, 2),
    )


@torch.no_grad()
def randomize(net: nn.Module) -> None:
    for m in net.modules():
        if isinstance(m, (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)):
            m.running_mean.normal_(0, 0.3)
            m.running_var.uniform_(0.5, 1.5)
            m.weight.uniform_(0.9, 1.7)
            m.bias.normal_(0, 0.2)
        elif isinstance(m, nn.PReLU):
            m.weight.uniform_(0.05, 0.5)
        elif isinstance(m, Snake):
            m.alpha.uniform_(0.5, 2)
        elif hasattr(m, "weight"):
            terms = m.weight[0].numel()
            if getattr(m, "transposed", False):
                terms = m.in_channels // m.groups * math.prod(m.kernel_size) / math.prod(m.stride)
            gain = 0.7 if m.weight.dim() == 3 else 1  # The codecs' residuals would otherwise saturate the Tanh.
            m.weight.normal_(0, gain / math.sqrt(terms))
            if m.bias is not None:
                m.bias.normal_(0, 0.1)


def seeded(build: Callable[[], nn.Module], *shape: int) -> Callable[[], tuple[nn.Module, Tensor]]:
    def make() -> tuple[nn.Module, Tensor]:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            net = build()
            randomize(net)
            return net.eval(), torch.randn(shape)

    return make


NETWORKS = {
    "unet": seeded(UNet, 1, 3, 128, 128),
    "unet_bilinear": seeded(lambda: UNet(bilinear=True), 1, 3, 128, 128),
    "unet_strided": seeded(StridedUNet, 1, 3, 128, 128),
    "dcgan": seeded(dcgan, 1, 100, 1, 1),
    "dense_gan": seeded(dense_gan, 1, 64),
    "codec_elu": seeded(lambda: codec_decoder(lambda c: nn.ELU()), 1, 64, 75),
    "codec_snake": seeded(lambda: codec_decoder(Snake), 1, 64, 75),
    "fsrcnn": seeded(fsrcnn, 1, 1, 128, 128),
    "espcn": seeded(espcn, 1, 1, 128, 128),
    "mobile_segmenter": seeded(mobile_segmenter, 1, 3, 128, 128),
    "volume_surrogate": seeded(volume_surrogate, 1, 4, 16, 16, 16),
}
