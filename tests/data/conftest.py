import re
from contextlib import contextmanager

import pytest

from spikecli.core.errors import held_notes


@pytest.fixture
def noted():
    """As `pytest.warns`, for notes: each pattern must match one."""

    @contextmanager
    def expecting(*patterns):
        with held_notes() as notes:
            yield
        for pattern in patterns:
            assert any(re.search(pattern, note) for note in notes), (pattern, notes)

    return expecting
