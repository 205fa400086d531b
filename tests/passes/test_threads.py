import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

from plmx import IncrementalOLS, OnlinePLM
from plmx.passes.threads import ordered_map, serial_blas
from tests.tables import FORMULA, simulated


def test_items_run_side_by_side_and_come_back_in_order():
    meeting = threading.Barrier(2, timeout=30)
    assert list(ordered_map(lambda i: (meeting.wait(), i)[1], range(10), 2)) == list(range(10))


def test_a_failure_stops_the_reading_and_leaves_no_thread():
    items, before = iter(range(-3, 1000)), threading.active_count()
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda i: 1 / i, items, 2))
    assert next(items) < 10
    assert threading.active_count() == before


def test_fits_on_several_threads_leave_blas_as_it_was():
    before = [own["num_threads"] for own in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: OnlinePLM(FORMULA).fit(simulated(seed=seed)), range(40)))
    assert [own["num_threads"] for own in threadpool_info()] == before


def threaded_fit():
    assert OnlinePLM(FORMULA, n_threads=2).fit(simulated(300_000)).n_obs_ == 300_000


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_threads():
    threaded_fit()
    child = multiprocessing.get_context("fork").Process(target=threaded_fit, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_after_a_fit_another_thread_can_hold_blas_to_one():
    def held():
        with serial_blas:
            return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}

    IncrementalOLS("y ~ z").fit(simulated()).coef_table()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(held).result() == {1}


def test_the_last_thread_to_leave_lifts_the_limit():
    before = threadpool_info()
    with ThreadPoolExecutor(1) as pool:
        with serial_blas:
            pool.submit(serial_blas.__enter__).result()
        pool.submit(serial_blas.__exit__).result()
    assert threadpool_info() == before
