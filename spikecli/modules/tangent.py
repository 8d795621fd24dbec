"""The tangent kernel of a module on a few rows: the rate that it allows, and how far it moves."""

import torch
from torch import Tensor

from spikecli.core.memory import require_bytes
from spikecli.core.precision import full_precision, switched
from spikecli.core.seeds import Draw
from spikecli.modules.model import ModuleModel, copy_of
from spikecli.modules.randomness import seeded
from spikecli.modules.trainer import trained_parameters
from spikecli.networks import Adam, Job, Schedule
from spikecli.networks.movement import movement, probe_rows
from spikecli.networks.tangent import batch_limit, largest_eigenvalue


@full_precision()
def tangent_kernel(model: ModuleModel, x: Tensor, columns: int) -> Tensor:
    """⟨∇f_a(xᵢ), ∇f_b(xⱼ)⟩ for the first outputs, as (n, columns, n, columns), in any mode."""
    like, parameters = model.like, trained_parameters(model.module)
    n, size = len(x), sum(weights.numel() for weights in parameters)
    what = f"The tangent kernel of a module with {size:,} trained parameters"
    advice = "Train fewer, or give schedule.lr a number."
    require_bytes(n * columns * size * like.itemsize, like.device, what, advice)
    jacobian = like.new_empty(n * columns, size)
    # cuDNN's recurrent layers give no gradient in evaluation mode.
    with torch.enable_grad(), switched(torch.backends.cudnn, "enabled", False):
        outputs = model.forward(x.to(like, copy=True))[:, :columns].flatten()
        for row, output in zip(jacobian, outputs, strict=True):
            slopes = torch.autograd.grad(
                output, parameters, retain_graph=True, materialize_grads=True
            )
            row.copy_(torch.cat([slope.to_dense().flatten().to(like) for slope in slopes]))
    return (jacobian @ jacobian.T).cpu().double().view(n, columns, n, columns)


def automatic_rate(model: ModuleModel, x: Tensor, schedule: Schedule, draw: Draw) -> float:
    """`lr=auto` for this initial model and the training inputs x (n, D).

    Adam takes its usual rate. Plain steps heed the stability limit, which is estimated as
    `networks.stability_limit` does it, but from `probe_rows` alone.
    """
    if isinstance(schedule, Adam):
        return schedule.usual_lr
    model = model.replace(module=copy_of(model.module))
    model.module.train()  # Batch norm's running statistics say nothing yet.
    with seeded(draw.rng("curvature"), model.like.device):
        kernel = tangent_kernel(model, probe_rows(x), model.outputs or 1)
    limit = batch_limit(
        len(x),
        schedule.batch(len(x)),
        lambda: largest_eigenvalue(kernel.diagonal(dim1=0, dim2=2).movedim(-1, 0)),
        lambda: largest_eigenvalue(kernel.flatten(2).flatten(0, 1)) / len(kernel),
    )
    return float(f"{schedule.safe_rate(limit):.2g}")


def module_movement(job: Job[ModuleModel], trained: ModuleModel) -> dict[str, float | None]:
    """The metrics of `movement`, where each trained matrix or filter bank counts as a layer."""
    before, after = (
        [w.detach() for w in trained_parameters(model.module) if w.ndim > 1]
        for model in (job.network, trained)
    )

    def kernel_of(model: ModuleModel) -> Tensor:
        with seeded(job.draw.rng("movement"), model.like.device):
            return tangent_kernel(model, probe_rows(job.x), 1)

    return movement(before, after, map(kernel_of, (job.network, trained)))
