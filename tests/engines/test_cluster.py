import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import distributed
import numpy as np
import pytest
from helpers import SMALL, aplda, column, refused, sets, start, table, wait_for, write_audio

import acoustic_plda
from acoustic_plda.corpora.synthetic_recordings import sound, soundscape
from acoustic_plda.engines.cluster import Cluster


@pytest.fixture
def cluster(tmp_path):
    """A client, the scheduler's process, and the workers' processes."""
    with ExitStack() as stack:

        def dask(*words):
            words = [*words, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *words, "--scheduler-file", str(tmp_path / "scheduler.json")]
            child = stack.enter_context(subprocess.Popen(command, cwd="/", stderr=subprocess.DEVNULL))
            stack.callback(child.kill)
            return child

        scheduler = dask("scheduler", "--port", "0")
        workers = [
            dask("worker", "--nthreads", "1", "--no-nanny", "--local-directory", str(tmp_path / "dask"))
            for _ in range(2)
        ]
        with distributed.Client(scheduler_file=tmp_path / "scheduler.json", timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
            yield client, scheduler, workers


def test_the_cluster_gives_the_local_results_also_when_a_worker_is_killed(cluster, voices, model):
    client, scheduler, workers = cluster
    remote = "--scheduler", client.scheduler.address

    def tasks_done():
        return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    def assert_same(name):
        aplda("score", name, voices / "test", "-o", "remote.csv", *remote)
        assert column("remote.csv", "predicted") == column("local.csv", "predicted")
        np.testing.assert_allclose(*(column(f"{n}.csv", "score", float) for n in ("remote", "local")), atol=0.05)

    aplda("score", model, voices / "test", "-o", "local.csv")
    train = "train", "system", voices / "train", "-c", "quick", *SMALL, *remote
    aplda(*train, "-o", "whole")
    assert_same("whole")
    for folder, more in [("there", remote), ("here", ())]:
        aplda("run", "fig05", "--data", voices, *SMALL, "--set", "plda.cmax=3", "-o", folder, *more)
    assert column("there/results.csv", "accuracy") == column("here/results.csv", "accuracy")

    before = tasks_done()
    assert min(before) > 5
    with start(*train, "-o", "survivor", "--json") as child:
        wait_for(lambda: sum(tasks_done()) > sum(before) + 8)
        workers[0].kill()
        assert child.poll() is None
        output, errors = child.communicate(timeout=120)
    assert json.loads(output)["exit_code"] == 0, errors
    assert_same("survivor")
    assert not [name for name in os.listdir() if name.startswith(".")]

    def time_out(_):
        raise TimeoutError("of the task")

    with Cluster(client.scheduler.address) as engine, pytest.raises(TimeoutError, match="of the task"):
        list(engine.map(time_out, [0]))

    before = sum(tasks_done())
    with start(*train, "--set", "ivector.iterations=1000", "-o", "orphan", "--json") as child:
        wait_for(lambda: sum(tasks_done()) > before + 8)
        scheduler.kill()
        output, errors = child.communicate(timeout=120)
    assert f"the cluster at {remote[1]} lost" in json.loads(output)["error"] and "Traceback" not in errors, errors


def test_events_search_and_count_give_their_work_to_the_workers(cluster):
    client, _, _ = cluster
    for seed in range(2):
        soundscape(f"pond/{seed}.wav", seed, count=4)
    Path("events.csv").write_text("id,start,end,predicted\n0.wav,1,2,frog\n")
    write_audio("frog.wav", sound("frog", 1.0, np.random.default_rng(0)))

    def tasks_done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    for command in [
        ("train", "system", "pond", *sets("events.mixtures=0 events.hidden=8")),
        ("search", "pond", "--like", "frog.wav", "--top", 3),
        ("count", "events.csv", "pond"),
    ]:
        before = tasks_done()
        aplda(*command, "-o", f"{command[0]}-there.csv", "--scheduler", client.scheduler.address)
        assert tasks_done() >= before + 2, command
        aplda(*command, "-o", f"{command[0]}-here.csv")
    assert table("count-there.csv") == table("count-here.csv")
    assert column("search-there.csv", "start") == column("search-here.csv", "start")
    assert len(acoustic_plda.load("train-there.csv").detect("pond")) >= 6


def test_no_scheduler_or_no_dask_is_a_clear_error(voices, model, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        command = (
            "score",
            model,
            voices / "test",
            "-o",
            "s.csv",
            "--scheduler",
            f"tcp://127.0.0.1:{unused.getsockname()[1]}",
        )
        assert "no scheduler answers" in refused(*command)
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "[cluster]" in refused(*command) and not Path("s.csv").exists()
