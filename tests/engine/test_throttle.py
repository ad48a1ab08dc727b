import asyncio
import time

from concilio.engine.calls.deadline import STALL_FLOOR, CallClock, StepClock
from concilio.engine.calls.throttle import Throttle
from concilio.ports import Deployment
from concilio.testing import Scripted


async def test_only_a_burst_of_429s_lowers_the_limit_and_replies_raise_it():
    throttle = Throttle(512)
    for _ in range(20):
        await throttle.enter()
    throttle.rate_limited(1)
    assert throttle.limit == 20
    for _ in range(16):
        throttle.leave()
        throttle.rate_limited(1)
    assert throttle.limit == 4

    for _ in range(100):
        throttle.replied("model", time.monotonic())
    assert throttle.limit > 50


async def test_a_waiter_that_is_cancelled_takes_no_slot():
    throttle = Throttle(1)
    await throttle.enter()
    early, late, last = (asyncio.create_task(throttle.enter()) for _ in range(3))
    await asyncio.sleep(0)
    early.cancel()
    await asyncio.sleep(0)
    throttle.leave()
    late.cancel()  # Its turn has come, but it has not woken yet.
    await asyncio.wait_for(last, 60)

    assert throttle.in_flight == 1


def test_a_silent_call_counts_as_stalled_only_once_its_model_is_known_to_be_quick():
    throttle = Throttle(1)
    clock = CallClock(Deployment("model", Scripted(), "endpoint"), 600, 0, throttle, StepClock())
    assert clock.left() > 500

    throttle.replied("model", time.monotonic())
    assert clock.left() <= STALL_FLOOR
    assert clock.error().failure.kind == "stalled"
