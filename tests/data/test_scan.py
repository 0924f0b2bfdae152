import os
import signal
import time

import pytest

from tests.support.helpers import scene
from wresvlm.data import scan
from wresvlm.data.datasets import Sample
from wresvlm.data.images import write_image
from wresvlm.utils.cache import Cache
from wresvlm.utils.errors import UserError


def test_processes_find_what_threads_do(tmp_path, monkeypatch):
    samples = [Sample(str(number), tmp_path / f"{number}.png", None) for number in range(40)]
    for number, sample in enumerate(samples):
        write_image(sample.lq, scene(number, 20 + number, 30))
    samples[7].lq.write_bytes(b"damaged")
    by_threads = scan.scan(samples, Cache(tmp_path / "threads"))
    monkeypatch.setattr(scan, "_FILES_WORTH_PROCESSES", 1)
    monkeypatch.setattr(scan, "usable_cores", lambda: 2)
    found, failures = scan.scan(samples, Cache(tmp_path / "processes"))
    assert (found, failures) == by_threads
    assert list(failures) == [samples[7].lq] and found[samples[9].lq].size == (29, 30)


def die(path):
    os.kill(os.getpid(), signal.SIGKILL) if path.name == "3" else time.sleep(0.01)


def test_a_killed_reader_is_an_error_and_no_hang(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_FILES_WORTH_PROCESSES", 1)
    monkeypatch.setattr(scan, "usable_cores", lambda: 2)
    with pytest.raises(UserError, match="killed while reading"):
        scan.read_each("reading", die, [tmp_path / str(number) for number in range(40)], Cache(tmp_path))
