import os

from joblib import Parallel, delayed

from spikecli.cli.launch import _retire_joblib_workers
from spikecli.cli.messages import warnings_in_terminal


def test_a_worker_that_is_replaced_between_jobs_raises_no_alarm(capsys):
    def job():
        from joblib.externals.loky import process_executor

        process_executor._MEMORY_LEAK_CHECK_DELAY = -1
        process_executor._MAX_MEMORY_LEAK_SIZE = -float("inf")
        return os.getpid()

    _retire_joblib_workers()
    with warnings_in_terminal():
        workers = Parallel(2, "loky", batch_size=1)(delayed(job)() for _ in range(8))
    _retire_joblib_workers()
    assert len(set(workers)) > 2
    assert "worker" not in capsys.readouterr().err
