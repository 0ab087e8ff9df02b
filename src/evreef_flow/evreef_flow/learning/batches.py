"""Augmented batches from a pool. Nothing here waits for the host, so a CUDA graph can replay it."""

import math

import torch
from torch import Tensor

from evreef_flow.learning.pool import FIRED, LABELS
from evreef_flow.learning.recipe import Recipe

HEAVIEST_NOISE = 0.03  # Events in a cell of the encoding.
HOT_PIXELS = 3e-4
HOTTEST = 10.0


def draw_batch(pool: Tensor, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """(N, channels, h, w) inputs and their (N, LABELS, h, w) labels."""
    config, signed = recipe.augment, recipe.network.architecture == "deblur"

    def uniform(*shape: int) -> Tensor:
        return torch.rand(recipe.batch, *(shape or (1, 1, 1)), device=pool.device)

    crops = _crops(pool, recipe)
    if config.paste and recipe.loss.kind == "supervised":
        crops = _pasted(crops, uniform() < config.paste, uniform(8, 1, 1, 1).unbind(1))
    inputs, labels = crops[..., :-LABELS].float(), crops[..., -LABELS:].float()
    _, height, width, channels = inputs.shape
    if config.swap_polarity:
        swapped = -inputs if signed else inputs.roll(channels // 2, -1)
        inputs = torch.where(uniform() < 0.5, swapped, inputs)
    noise: Tensor | float = config.noise_events / (height * width * channels)
    if config.degrade:
        lost, noisy, hot = (uniform() < config.degrade for _ in range(3))
        pixel = uniform(height, width, 1)
        inputs = inputs * (pixel >= lost * 0.6 * uniform())
        heat = HOTTEST * uniform(height, width, 1) ** 3
        inputs = (
            inputs + (hot & (pixel > 1 - HOT_PIXELS)) * heat * (uniform() - 0.5 * signed).sign()
        )
        noise = noise + noisy * HEAVIEST_NOISE * uniform() ** 2
    if config.degrade or config.noise_events:
        chance = torch.rand_like(inputs)
        inputs = inputs + (chance < noise / 2) + (chance > 1 - noise / 2) * (-1 if signed else 1)
    if config.gain > 1:
        inputs = inputs * torch.exp(math.log(config.gain) * (2 * uniform() - 1))
    return inputs.permute(0, 3, 1, 2), labels.permute(0, 3, 1, 2).contiguous()


def _crops(pool: Tensor, recipe: Recipe) -> Tensor:
    """Square crops, mirrored and transposed together with their vectors."""
    count, height, width, _ = pool.shape
    config, side = recipe.augment, min(recipe.data.crop_px, height, width)

    def below(limit: int) -> Tensor:
        return torch.randint(limit, (recipe.batch, 1, 1), device=pool.device)

    flip_x, flip_y, transposed = (
        below(1 + allowed) > 0 for allowed in (config.flips, config.flips, config.transpose)
    )
    across = torch.arange(side, device=pool.device)[None, None]
    down = across.transpose(1, 2)
    xs, ys = torch.where(transposed, down, across), torch.where(transposed, across, down)
    xs, ys = torch.where(flip_x, side - 1 - xs, xs), torch.where(flip_y, side - 1 - ys, ys)
    crops = pool[below(count), ys + below(height - side + 1), xs + below(width - side + 1)]
    if recipe.loss.kind == "supervised":
        u, v = crops[..., -3], crops[..., -2]
        u, v = torch.where(flip_x, -u, u), torch.where(flip_y, -v, v)
        crops[..., -3], crops[..., -2] = (
            torch.where(transposed, v, u),
            torch.where(transposed, u, v),
        )
    return crops


def _pasted(crops: Tensor, chosen: Tensor, draws: tuple[Tensor, ...]) -> Tensor:
    """An ellipse, or all but one, from the next crop or from a still scene in flickering light.

    Real footage has things that move by themselves, often before a camera that does not.
    """
    centre_x, centre_y, radius_x, radius_y, shear, invert, still, flicker = draws
    axis = torch.linspace(0, 1, crops.shape[1], device=crops.device)
    xs, ys = axis.view(1, 1, -1, 1) - centre_x, axis.view(1, -1, 1, 1) - centre_y
    xs = (xs + (2 * shear - 1) * ys) / (0.08 + 0.4 * radius_x)
    inside = xs**2 + (ys / (0.08 + 0.4 * radius_y)) ** 2 < 1
    others = crops.roll(1, 0)
    texture = others[..., :-LABELS].sum(-1, keepdim=True).abs() * (2 * flicker - 0.6).relu()
    light = texture * torch.randn_like(others[:, :1, :1, :-LABELS])
    unmoved = torch.cat([light, 0 * others[..., -LABELS:-1], FIRED * (texture > 0.1)], -1)
    others = torch.where(still < 0.3, unmoved.to(crops.dtype), others)
    return torch.where(chosen & (inside ^ (invert < 0.3)), others, crops)
