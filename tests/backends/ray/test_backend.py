"""A seeded run on W workers of T threads gives the bytes of a local run on W × T threads, which is the reference."""

import importlib.util
import os
import signal
from itertools import batched
from pathlib import Path

import pytest
from training_helpers import AbortTraining, abort_at_fraction, generate_topic_lines, write_lines

import w2v
from w2v import W2VError
from w2v.backends.ray.connection import connect_to_cluster

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray has no build for this Python"),
]

# The word "rare" reaches --min-count only when the shards' counts are summed.
LINES = [line + " rare" * (index % 600 == 0) for index, line in enumerate(generate_topic_lines())]
UV_RUN_COMMAND = ["uv", "run", "--offline", "w2v", "train"]
BASE_OPTIONS = {"dim": 16, "epochs": 2, "seed": 1}


@pytest.fixture(scope="module", autouse=True)
def cluster_address():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(w2v.__file__).parent.parent))
        patch.setattr("ray._private.runtime_env.uv_runtime_env_hook._get_uv_run_cmdline", lambda: UV_RUN_COMMAND)
        with connect_to_cluster("local", 4):
            import ray

            yield ray.get_runtime_context().gcs_address


@pytest.fixture(autouse=True)
def shard_files(in_empty_directory):
    for index, lines in enumerate(batched(LINES, 700, strict=False)):
        write_lines(f"shards/{index}.txt", lines)


def train_on_ray(corpus="shards", **options):
    return w2v.train(corpus, "m.w2v", **BASE_OPTIONS | {"ray": "auto", "workers": 2, "threads": 1} | options)


def assert_matches_local_run(corpus="shards", threads=2, **options):
    w2v.train(corpus, "local.w2v", threads=threads, **BASE_OPTIONS | options)
    assert Path("m.w2v").read_bytes() == Path("local.w2v").read_bytes()


def kill_worker():
    """Kill one live actor of this module's cluster."""
    from ray._private import state

    os.kill(next(actor["Pid"] for actor in state.actors().values() if actor["State"] == "ALIVE"), signal.SIGKILL)


def kill_worker_at_fraction(fraction, on_kill=lambda: None):
    """Return a `progress` callback that kills one worker, once."""
    has_killed = False

    def on_progress(progress):
        nonlocal has_killed
        if not has_killed and progress.done >= fraction * progress.total:
            has_killed = True
            kill_worker()
            on_kill()

    return on_progress


@pytest.mark.parametrize(
    ("worker_count", "thread_count", "options"),
    [
        (3, 1, {"loss": "nce", "holdout": 0.1}),
        (2, 2, {"loss": "hs", "subwords": "2-3"}),
        (2, 1, {"loss": "sampled-softmax", "arch": "cbow", "window": 20, "sample": 1e-5}),
    ],
    ids=str,
)
def test_sharded_corpus_matches_local_run(worker_count, thread_count, options):
    assert "rare" in train_on_ray(workers=worker_count, threads=thread_count, **options)
    assert_matches_local_run(threads=worker_count * thread_count, **options)


def test_working_directory_is_not_uploaded_under_uv_run():
    import ray

    assert not ray.get_runtime_context().runtime_env


def test_single_file_with_initial_model_matches_local_run():
    w2v.train(generate_topic_lines(500, vocabulary_size=300), "initial.w2v", **BASE_OPTIONS)
    options = {"corpus": write_lines("corpus.txt", LINES), "init": "initial.w2v", "freeze": True, "loss": "softmax"}
    Path("scratch").mkdir()
    train_on_ray(workers=3, scratch="scratch", **options)
    assert_matches_local_run(threads=3, **options)


@pytest.mark.parametrize("time_column", ["t", None])
def test_weighted_events_and_baskets_match_local_run(time_column):
    rows = (
        f"{user},{item},{index},{1 + index % 3}"
        for user, line in enumerate(LINES)
        for index, item in enumerate(line.split())
    )
    options = {"format": "events", "group": "u", "item": "i", "time": time_column, "weight": "w", "holdout": 0.1}
    train_on_ray(write_lines("events.csv", ["u,i,t,w", *rows]), **options)
    assert_matches_local_run("events.csv", **options)


def test_unseeded_run_with_shared_replicas_has_local_quality():
    model, local_model = train_on_ray(seed=None, threads=2, epochs=5), w2v.train("shards", dim=16, epochs=5)
    assert model.history[-1]["loss"] == pytest.approx(local_model.history[-1]["loss"], rel=0.1)
    assert all(model.similar(f"w{topic}", n=1)[0][0][-1] == str(topic) for topic in range(10))


def test_killed_worker_recovers_from_checkpoint(caplog):
    history = []
    train_on_ray(progress=kill_worker_at_fraction(0.7), checkpoint_every=0, callback=history.append, holdout=0.1)
    assert "A worker was lost" in caplog.text
    assert [metrics["epoch"] for metrics in history] == [1, 2]
    assert_matches_local_run(holdout=0.1)


def test_killed_worker_without_checkpoint_restarts_an_iterator_corpus(caplog):
    history = []
    train_on_ray(iter(LINES), progress=kill_worker_at_fraction(0.7), callback=history.append)
    assert "A worker was lost" in caplog.text
    assert [metrics["epoch"] for metrics in history] == [1, 2]
    assert_matches_local_run()


def test_worker_killed_during_holdout_sampling_is_restarted(monkeypatch, caplog):
    from w2v.backends.ray.distributed_corpus import DistributedCorpus

    sample_holdout = DistributedCorpus.sample_holdout

    def kill_then_sample(corpus, sampler):
        import ray

        ray.kill(corpus.pool.workers[0])
        with pytest.raises(ray.exceptions.RayActorError):
            while True:  # `ray.kill` is asynchronous.
                ray.get(corpus.pool.workers[0].drain_log_messages.remote())
        return sample_holdout(corpus, sampler)

    monkeypatch.setattr(DistributedCorpus, "sample_holdout", kill_then_sample)
    train_on_ray(holdout=0.1)
    assert "Restarting the workers" in caplog.text
    assert_matches_local_run(holdout=0.1)


def test_file_changed_before_recovery_is_rejected():
    def reverse_first_file():
        write_lines("shards/0.txt", LINES[699::-1])

    with pytest.raises(W2VError, match="the corpus changed"):
        train_on_ray(progress=kill_worker_at_fraction(0.1, reverse_first_file))


def test_run_resumes_locally_and_with_another_worker_count(cluster_address, cli):
    with pytest.raises(AbortTraining):
        train_on_ray(workers=4, progress=abort_at_fraction(0.3), holdout=0.1)
    options = BASE_OPTIONS | {"holdout": 0.1}
    with pytest.raises(AbortTraining):
        w2v.train("shards", "m.w2v", threads=4, resume=True, progress=abort_at_fraction(0.6), **options)
    arguments = [f"--{name}={value}" for name, value in options.items()]
    cli("train", "shards", "-o", "m.w2v", "--ray", cluster_address, "--workers=2", "--resume", *arguments)
    assert_matches_local_run(threads=4, holdout=0.1)


def test_too_small_cluster_is_rejected():
    with pytest.raises(W2VError, match="4 CPUs fit 2 workers with --threads 2, not 3"):
        train_on_ray(workers=3, threads=2)


def test_start_times_out_on_busy_cluster(monkeypatch):
    import ray
    from ray.util.placement_group import placement_group, remove_placement_group

    monkeypatch.setattr("w2v.backends.ray.worker_pool.START_TIMEOUT_SECONDS", 1)
    ray.get((reservation := placement_group([{"CPU": 4}])).ready())
    try:
        with pytest.raises(W2VError, match="only 0 of 2 workers started"):
            train_on_ray()
    finally:
        remove_placement_group(reservation)


def test_version_mismatch_is_rejected(monkeypatch):
    monkeypatch.setattr(w2v, "__version__", "9.9")
    with pytest.raises(W2VError, match=r"driver has 9\.9.*same w2v on every node"):
        train_on_ray(workers=1)


def test_error_names_file_missing_on_worker(monkeypatch):
    from w2v.backends.ray.worker_pool import WorkerPool

    start_workers = WorkerPool.start_workers
    monkeypatch.setattr(WorkerPool, "start_workers", lambda pool: (start_workers(pool), Path("shards/3.txt").unlink()))
    with pytest.raises(W2VError, match=r"a worker on .* cannot read .*shards/3\.txt"):
        train_on_ray(workers=1)


def test_read_error_on_worker_is_one_line():
    Path("shards/4.txt").write_bytes(b"caf\xe9 au lait")
    with pytest.raises(W2VError, match=r"^\S*4\.txt.*--encoding") as error_info:
        train_on_ray()
    assert "\n" not in str(error_info.value)
