"""The optimiser and its rate at each step."""

import math

from torch import nn, optim

from skytile.detection.yolox.settings import Settings

_MOMENTUM = 0.9
_DECAY_PER_EPOCH = 0.98
_WARM_UP = 0.05  # of the steps
_FINAL_RATE = 0.02  # of the highest


def make_optimizer(network: nn.Module, settings: Settings) -> optim.Optimizer:
    kernels = [each for each in network.parameters() if each.ndim > 1]
    others = [each for each in network.parameters() if each.ndim <= 1]
    groups = [
        {"params": kernels, "weight_decay": settings.schedule.weight_decay},
        {"params": others, "weight_decay": 0},
    ]
    if settings.from_scratch:
        return optim.AdamW(groups)
    return optim.SGD(groups, momentum=_MOMENTUM, nesterov=True)


def rate_at(step: int, settings: Settings, steps_per_epoch: int, total: int) -> float:
    rate = settings.schedule.rate
    if not settings.from_scratch:
        return rate * _DECAY_PER_EPOCH ** (step // steps_per_epoch)
    warmth = min(1, (step + 1) / (_WARM_UP * total))
    cosine = (1 + math.cos(math.pi * step / total)) / 2
    return rate * warmth * (_FINAL_RATE + (1 - _FINAL_RATE) * cosine)
