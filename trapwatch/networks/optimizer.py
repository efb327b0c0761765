"""AdamW, with Muon's orthogonalised steps for the dense convolutions."""

from typing import Any

import torch
from torch import nn
from ultralytics.optim.muon import zeropower_via_newtonschulz5


class MuonAdamW(torch.optim.AdamW):
    """One optimizer for both rules, because the trainer schedules and checkpoints only one."""

    def __init__(
        self, network: nn.Module, lr: float, weight_decay: float, output_boost: float
    ) -> None:
        """The layers that give the logits learn `output_boost` times faster."""
        dense = [
            module.weight
            for module in network.modules()
            if isinstance(module, nn.Conv2d)
            and module.groups == 1
            and module.bias is None
            and module.in_channels > 3
            and module.weight.requires_grad
        ]
        last = [m for m in network.modules() if isinstance(m, nn.Conv2d) and m.bias is not None]
        outputs = [p for module in last for p in module.parameters()]
        taken = {id(weight) for weight in (*dense, *outputs)}
        rest = [p for p in network.parameters() if id(p) not in taken and p.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": dense, "weight_decay": weight_decay},
            {"params": outputs, "boost": output_boost},
            {"params": rest},
        ]
        super().__init__(groups, lr=lr, betas=(0.9, 0.99), weight_decay=0.0, foreach=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            # AdamW's own `load_state_dict` expects this key of every parameter.
            self.state[weight].setdefault("step", torch.zeros(()))
            momentum.lerp_(weight.grad, 0.1)
            ahead = weight.grad.lerp(momentum, 0.9).flatten(1)
            # Scaled to the size of an AdamW step, so that one learning rate serves both.
            size = group["lr"] * 0.2 * max(ahead.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(zeropower_via_newtonschulz5(ahead).view(weight.shape), alpha=size)
            weight.grad = None
        super().step()
