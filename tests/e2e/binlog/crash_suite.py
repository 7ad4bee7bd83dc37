"""Crashes and kills against a log and a mirror, and an exact copy in every sink.

It is for any source that keeps no log for us, and runs on the `workload` of the folder that
inherits it.
"""

import random

import pytest

from binlog.sinks import SINKS
from support.pipeline import CRASHED, crash_at


def copy_under_writes(pipeline, workload, sink):
    with workload.in_background():
        workload.wait_for_more()
        process = pipeline.stream()
        workload.note_loaded()
        workload.wait_for_more(50)
    workload.round()
    process.stop()
    pipeline.catch_up()
    workload.assert_delivered_to(sink)


class CrashSuite:
    @pytest.mark.parametrize("sink", list(SINKS), indirect=True)
    def test_every_sink_gets_an_exact_copy(self, pipeline, workload, sink):
        copy_under_writes(pipeline, workload, sink)

    def test_crashes_during_the_load_lose_nothing(self, pipeline, workload, sink):
        for batches in workload.LOAD_CRASHES:
            pipeline.catch_up(CRASHED, env=crash_at("during-snapshot", batches))
            workload.round()
        pipeline.catch_up()
        workload.note_loaded()
        workload.round()
        pipeline.catch_up()
        workload.assert_delivered_to(sink)

    @pytest.mark.parametrize("point", ["before-send", "after-send", "after-durable", "after-ack"])
    def test_crashes_while_streaming_lose_nothing(self, pipeline, workload, sink, point):
        pipeline.catch_up()
        workload.note_loaded()
        for batches in workload.STREAM_CRASHES:
            workload.round()
            pipeline.catch_up(CRASHED, env=crash_at(point, batches))
        pipeline.catch_up()
        workload.assert_delivered_to(sink)

    @pytest.mark.flavors
    def test_kills_at_random_moments_lose_nothing(self, pipeline, workload, sink):
        moments = random.Random(1)
        with workload.in_background():
            for attempt in range(12):
                process = pipeline.start()
                if attempt >= 5:
                    process.wait_until_streaming()
                    workload.note_loaded()
                workload.wait_for_more(moments.randrange(1, 40))
                process.kill()
        pipeline.catch_up()
        workload.assert_delivered_to(sink)
