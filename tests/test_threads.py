import time

import pytest

from lungreg.threads import in_chunks, in_parallel


def test_an_error_is_raised_only_when_no_job_still_runs():
    running = set()

    def job(seconds):
        running.add(seconds)
        time.sleep(seconds)
        running.remove(seconds)
        raise ValueError

    with pytest.raises(ValueError):
        in_parallel(job, [0.05, 0.3])
    assert not running


@pytest.mark.parametrize("count", [0, 1, 7, 100])
def test_nested_chunks_cover_everything_once(count):
    for spans in in_parallel(lambda _: in_chunks(range, count), "ab"):
        assert [item for span in spans for item in span] == list(range(count))
