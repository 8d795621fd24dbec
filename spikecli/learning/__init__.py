"""Kernels that are learned from the training rows, by gradient descent on small batches.

A `Family` gives a batch's kernel matrix for some parameters, `loss.py` judges that matrix, and
`descent.py` is the one loop. `kernel=learned` is the family in `mixture.py`. `kernel.scales=auto`
and `kernel.bandwidth=auto` are the two in `scales.py`.
"""

from spikecli.learning.batches import Examples
from spikecli.learning.columns import Columns
from spikecli.learning.mixture import learn_kernel
from spikecli.learning.scales import learn_bandwidth, learn_scales

__all__ = ["Columns", "Examples", "learn_bandwidth", "learn_kernel", "learn_scales"]
