"""The same fit by other libraries, each as fast as we could make it."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.cases import Answer, Case, Contender

# The rivals are spared the spike: one this thin is a ridge, to far better than AGREEMENT.


def kernel_ridge(case: Case, x: np.ndarray, y: np.ndarray, test: np.ndarray) -> Answer:
    """KernelRidge has no Euclidean Laplace kernel. Its matrix is built in place, on all cores."""
    from joblib import Parallel, delayed
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.utils import gen_batches

    def laplace(points: np.ndarray) -> np.ndarray:
        matrix = np.empty((len(points), len(x)))

        def fill(rows: slice) -> None:
            block = cdist(points[rows], x, out=matrix[rows])
            np.exp(np.negative(block, out=block), out=block)

        Parallel(-1, prefer="threads")(delayed(fill)(rows) for rows in gen_batches(len(points), 64))
        return matrix

    model = KernelRidge(alpha=case.rho, kernel="precomputed").fit(laplace(x), y)
    return Answer(model.predict(laplace(test)))


def gaussian_process(case: Case, x: np.ndarray, y: np.ndarray, test: np.ndarray) -> Answer:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import Matern

    model = GaussianProcessRegressor(Matern(nu=0.5), alpha=case.rho, optimizer=None)
    return Answer(model.fit(x, y).predict(test))


def gpytorch_mean(
    precision: str, tolerance: float, case: Case, x: np.ndarray, y: np.ndarray, test: np.ndarray
) -> Answer:
    """The posterior mean by preconditioned CG, with no variances, gradients or joint matrix."""
    import gpytorch
    import torch
    from gpytorch import settings

    train, targets, points = (
        torch.tensor(a, dtype=getattr(torch, precision)) for a in (x, y, test)
    )
    kernel = gpytorch.kernels.MaternKernel(nu=0.5).to(train.dtype)
    kernel.lengthscale = 1.0
    with (
        torch.no_grad(),
        settings.max_preconditioner_size(30),
        settings.cg_tolerance(tolerance),
        settings.max_cg_iterations(100),  # It can stall above its tolerance, long after it agrees.
    ):
        matrix = kernel(train).evaluate_kernel().add_jitter(case.rho)
        coefficients = matrix.solve(targets[:, None])
        means = torch.cat([kernel(block, train) @ coefficients for block in points.split(128)])
    return Answer(means[:, 0].double().numpy())


def ferreus(case: Case, x: np.ndarray, y: np.ndarray, test: np.ndarray) -> Answer:
    """At its default accuracy. Its `Exponential` is exp(−3r), so the points are divided by 3."""
    from ferreus_rbf import RBFInterpolator
    from ferreus_rbf.interpolant_config import Drift, InterpolantSettings, RBFKernelType

    settings = InterpolantSettings(RBFKernelType.Exponential, drift=Drift.None_, nugget=case.rho)
    model = RBFInterpolator(x / 3, y[:, None], settings)
    predictions = model.evaluate(test / 3).ravel()
    if not np.allclose(3 * model.source_points, x, rtol=0, atol=1e-12):
        raise RuntimeError("ferreus-rbf moved or dropped points, so its residual cannot be found.")
    return Answer(predictions, np.ravel(model.coefficients.point_coefficients))


# GPyTorch's default CG tolerance is too loose to agree, and a larger preconditioner gains nothing.
# The quickest come first.
GPYTORCH: dict[str, Contender] = {
    f"GPyTorch {precision}, CG to {tolerance:.0e}": partial(gpytorch_mean, precision, tolerance)
    for precision in ("float32", "float64")
    for tolerance in (1e-4, 1e-5)
}
DIRECT: dict[str, Contender] = {
    "scikit-learn KernelRidge": kernel_ridge,
    "scikit-learn Gaussian process": gaussian_process,
}
# It does KernelRidge's Cholesky after a slower build, and at n = 20,000 needs over 10 GB.
LARGEST_GAUSSIAN_PROCESS = 10_000
