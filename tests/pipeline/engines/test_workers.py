from acoustic_plda.pipeline.engines.workers import Workers, usable_cpus


def test_workers_keep_to_the_cpus_and_to_one_blas_thread():
    from threadpoolctl import threadpool_info

    with Workers(1000) as workers:
        assert workers.jobs == usable_cpus()
        seen = workers.map(lambda _: {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}, range(4))
        assert list(seen) == [{1}] * 4
