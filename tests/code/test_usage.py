import gc
import time
from concurrent.futures import ThreadPoolExecutor

from langchain_toolsearch.code.usage import parsed


def test_threads_can_parse_programs_at_once():
    code = "x = [f(a=[1, {'b': (2, 3)}]) for a in y]\n" * 100

    def count(depth):
        return count(depth - 1) if depth else len(parsed(code))

    def let_others_run(phase, details):
        time.sleep(0.0001)

    gc.callbacks.append(let_others_run)
    try:
        with ThreadPoolExecutor(4) as pool:
            counts = set(pool.map(count, range(12)))
    finally:
        gc.callbacks.remove(let_others_run)
    assert counts == {count(0)}
