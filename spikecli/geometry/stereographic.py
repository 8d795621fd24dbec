"""The stereographic projection of the unit sphere S², which keeps the shapes of small figures."""

import torch
from torch import Tensor


def frame_at(direction: Tensor) -> Tensor:
    """Orthonormal rows (3, 3): the pole along `direction` (3,), and its meridian and parallel."""
    frame = torch.linalg.qr(torch.stack([direction, *torch.eye(3).to(direction)[[2, 0]]], 1)).Q.T
    return frame * (frame[0] @ direction).sign()


def project(x: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
    """Places u (n, 2) and scales w (n,) of unit vectors, with ‖x − x′‖ = ‖u − u′‖·√(w·w′).

    At the frame's pole u is 0 and w is 1.
    """
    moved = (x - frame[0]) @ frame.T  # From differences, a small patch keeps its digits.
    scales = 1 + moved[:, 0] / 2
    return moved[:, 1:] / scales[:, None], scales
