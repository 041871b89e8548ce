import threading
import time

import pytest

from methylens.runtime.parallel import Workers
from methylens.runtime.provenance import log_items, record_run


def test_the_map_keeps_order_and_passes_errors_on():
    assert Workers(3).map(pow, range(50), label="", shared={"exp": 2}) == [n**2 for n in range(50)]
    with pytest.raises(ZeroDivisionError):
        Workers(3).map(pow, range(50), label="", shared={"exp": -1})


def test_one_slow_block_does_not_hold_up_the_others():
    last_started = threading.Event()

    def run_task(block):
        if block == 99:
            last_started.set()
        return block > 0 or last_started.wait(60)

    assert all(Workers(threads=2).map(run_task, range(100), label="Waiting"))


def test_events_of_tasks_are_recorded_in_block_order():
    def log_block(block):
        log_items("dropped", "input", f"block {block}", [block])

    with record_run("test", {}) as recorder:
        Workers(3).map(log_block, range(20), label="")
    assert [event.items for event in recorder.events] == [(str(block),) for block in range(20)]


def test_a_started_function_runs_beside_the_caller_unless_there_is_one_thread():
    released = threading.Event()
    future = Workers(threads=2).start(released.wait, 60)
    released.set()
    assert future.result()
    assert Workers(threads=1).start(time.sleep, 0.05).done()
