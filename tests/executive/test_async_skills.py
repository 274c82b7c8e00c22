import asyncio
import os
import signal
import threading
import time

import pytest

import habitree
from habitree import InputError, Progress

ROVER = """
facts: {alarm: , ready: }
actions: {drive: {duration: 5}, beep: }
procedures:
  trip: {do: drive}
  warn: {on: alarm, do: beep}
mission: trip
world: {kind: python, sensed: [alarm, ready]}
"""


class Driver:
    """Async skills that log their events. `drive` takes `seconds`, and a tenth of that to brake."""

    def __init__(self, seconds=5):
        self.seconds, self.log, self.tasks, self.on_start = seconds, [], [], lambda: None

    async def drive(self, clock):
        self.tasks.append(asyncio.current_task())
        self.log.append((round(clock.now(), 6), "drive"))
        self.on_start()
        try:
            await asyncio.sleep(self.seconds)
        finally:
            await asyncio.sleep(self.seconds / 10 if clock.simulated else 0.02)
            self.log.append((round(clock.now(), 6), "still"))

    async def beep(self, clock):
        self.log.append((round(clock.now(), 6), "beep"))

    def assert_stopped(self):
        assert [event for _, event in self.log] == ["drive", "still"]
        assert all(task.done() for task in self.tasks)


@pytest.fixture
def start_rover(start):
    def start_rover(*skills, driver=None, clock=None, sense=None, **overrides):
        driver = driver or Driver()
        skills = {skill.__name__: skill for skill in (driver.drive, driver.beep, *skills)}
        return start(ROVER, clock, skills=list(skills.values()), sense=sense, overrides=overrides)

    return start_rover


def test_preempted_coroutine_holds_resource_until_its_finally_ends_in_simulated_time(start_rover):
    driver = Driver()
    assert start_rover(driver=driver, **{"world.script": [{"at": 2, "tell": "alarm"}]}).run().missions_done == 1
    assert driver.log == [(0, "drive"), (2.5, "still"), (2.5, "beep"), (2.5, "drive"), (8, "still")]


def test_simulated_clock_waits_for_real_io_and_survives_polling(start_rover):
    async def drive(clock):
        await asyncio.wait_for(asyncio.to_thread(time.sleep, 0.05), 20)
        deadline = clock.now() + 0.05
        while clock.now() < deadline:
            await asyncio.sleep(0)

    assert start_rover(drive).run().missions_done == 1


def test_coroutine_that_ignores_cancellation_meets_stop_timeout_and_is_closed(start_rover):
    tasks = []

    async def drive():
        tasks.extend([asyncio.current_task(), asyncio.create_task(asyncio.sleep(1000))])
        while True:
            try:
                await asyncio.sleep(1)
            except asyncio.CancelledError:
                continue

    executive = start_rover(drive, **{"executive.stop_within": 0.5})
    executive.tick()
    executive.stop()
    assert "drive has not stopped within 0.5 s" in str(executive.summary.hazard)
    assert [task.done() for task in tasks] == [True, True]
    assert tasks[0].get_loop().is_closed()


def test_stop_at_instant_of_asyncio_timeout_still_cancels(start_rover):
    async def drive():
        try:
            async with asyncio.timeout(1):
                try:
                    await asyncio.sleep(9)
                finally:
                    await asyncio.sleep(0.2)
        except TimeoutError:
            await asyncio.sleep(100)

    executive = start_rover(drive, **{"procedures.trip.do": [{"timeout": 1.1, "do": "drive"}]})
    assert executive.run().hazard is None


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_exception_in_async_sense_ends_run_after_skill_has_stopped(start_rover, error):
    async def sense(facts):
        facts.tell("ready")
        await asyncio.sleep(1)
        raise error

    driver = Driver()
    with pytest.raises(error):
        start_rover(driver=driver, sense=sense).run()
    driver.assert_stopped()


@pytest.mark.parametrize("is_streaming", [False, True])
def test_mission_waits_for_first_report_of_async_sense(start_rover, is_streaming):
    active_calls = []

    async def sense(facts):
        active_calls.append(facts)
        try:
            assert len(active_calls) == 1
            await asyncio.sleep(0.3)
            facts.tell("ready")
            await asyncio.sleep(1000 * is_streaming)
        finally:
            active_calls.pop()

    driver = Driver(1)
    assert start_rover(driver=driver, sense=sense, **{"actions.drive.when": "ready"}).run().missions_done == 1
    assert (driver.log[0], active_calls) == ((0.3, "drive"), [])


def test_ctrl_c_cancels_coroutine_on_real_clock(start_rover):
    driver = Driver(100)
    driver.on_start = lambda: os.kill(os.getpid(), signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        start_rover(driver=driver, clock=habitree.RealClock()).run()
    driver.assert_stopped()


@pytest.mark.parametrize("ending", ["cancel", "stop", "return", "SIGINT", "SIGTERM"])
def test_awaited_executive_uses_callers_loop_and_leaves_no_task(start_rover, ending, request):
    old_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, old_handler))
    driver = Driver(100)
    executive = start_rover(driver=driver, clock=habitree.RealClock())

    async def main():
        started = asyncio.Event()
        driver.on_start = started.set
        if ending.startswith("SIG"):
            driver.on_start = lambda: os.kill(os.getpid(), getattr(signal, ending))
            await executive.run_async()
        run = asyncio.create_task(executive.run_async())
        await started.wait()
        assert driver.tasks[0].get_loop() is asyncio.get_running_loop()
        assert "drive" in executive.text()
        with pytest.raises(InputError, match="run_async"):
            executive.tick()
        if ending != "return":
            run.cancel() if ending == "cancel" else executive.stop()
            await asyncio.wait([run])
            assert (run.cancelled(), asyncio.all_tasks()) == (ending == "cancel", {asyncio.current_task()})

    if ending.startswith("SIG"):
        with pytest.raises(KeyboardInterrupt):
            asyncio.run(main())
    else:
        asyncio.run(main())
    driver.assert_stopped()
    assert executive.summary.hazard is None


def test_skills_run_on_users_loop_in_another_thread(start_rover):
    driver, loop = Driver(0.01), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        executive = start_rover(driver=driver)
        executive.use_event_loop(loop)
        assert executive.run().missions_done == 1
        assert (driver.tasks[0].get_loop(), loop.is_running()) == (loop, True)
        with pytest.raises(InputError, match="before the first tick"):
            executive.use_event_loop(loop)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def create_raising_skill(form, error):
    def function(facts):
        raise error

    def generator(facts):
        yield
        raise error

    async def coroutine(facts):
        await asyncio.sleep(0.1)
        raise error

    class RaisingUpdate:
        def update(self):
            raise error

    class RaisingConstructor(RaisingUpdate):
        def __init__(self, facts):
            raise error

    skill = locals()[form]
    skill.__name__ = "beep"
    return habitree.fails_on(TimeoutError, ConnectionError)(skill)


@pytest.mark.parametrize("form", ["function", "generator", "coroutine", "RaisingUpdate", "RaisingConstructor"])
def test_declared_exception_fails_step_and_any_other_ends_run(start_rover, form):
    executive = start_rover(create_raising_skill(form, ConnectionResetError("port 2")), driver=Driver(0.1))
    goal = executive.post("beep")
    assert executive.run().missions_done == 1
    assert (goal.progress, goal.reason) == (Progress.FAILED, "beep failed: ConnectionResetError: port 2")
    executive = start_rover(create_raising_skill(form, KeyError("port")))
    executive.post("beep")
    with pytest.raises(KeyError):
        executive.run()


def test_fails_on_without_exception_classes_is_refused():
    with pytest.raises(InputError, match="expected exception classes"):
        habitree.fails_on(print)
