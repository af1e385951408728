import pytest

from pasca.server.scheduler import MOST_LOST_WORKERS, Scheduler


def started(home, lease_seconds=30):
    scheduler = Scheduler(home.ledger, lease_seconds)
    home.ledger.update_job("j1", state="running")
    return scheduler


def add(scheduler, *keys, device="cpu", alone=False):
    for key in keys:
        scheduler.add("j1", key, "train", {}, device, alone)


def lease(scheduler, worker="w", device="cpu"):
    return scheduler.lease(worker, device, wait_seconds=0)


@pytest.fixture
def scheduler(home):
    return started(home)


def test_tasks_are_leased_once_each_and_oldest_first(scheduler):
    add(scheduler, "a", "b")
    assert [lease(scheduler).key, lease(scheduler).key, lease(scheduler)] == ["a", "b", None]


def test_a_worker_gets_only_tasks_for_its_device(scheduler):
    add(scheduler, "a", device="cuda")
    assert lease(scheduler) is None
    assert lease(scheduler, device="cuda").key == "a"


def test_a_worker_that_died_while_waiting_gets_nothing(scheduler):
    add(scheduler, "a")
    assert scheduler.lease("dead", "cpu", 0, is_alive=lambda: False) is None
    assert lease(scheduler).key == "a"


def test_a_repeated_report_changes_nothing(home, scheduler):
    add(scheduler, "a")
    task = lease(scheduler)
    assert scheduler.finish(task.number, task.token, {"score": 1})
    assert not scheduler.finish(task.number, task.token, {"score": 2})
    assert home.ledger.tasks("j1")[0].result == {"score": 1}


def test_an_expired_lease_is_fenced_out(home):
    scheduler = started(home, lease_seconds=0)
    add(scheduler, "a")
    late = lease(scheduler, "slow")
    scheduler.expire_leases()
    fresh = lease(scheduler, "fast")
    assert not scheduler.renew(late.number, late.token)
    assert not scheduler.finish(late.number, late.token, {"by": "slow"})
    assert scheduler.finish(fresh.number, fresh.token, {"by": "fast"})
    assert home.ledger.tasks("j1")[0].result == {"by": "fast"}


def test_a_heartbeat_extends_the_lease(home):
    scheduler = started(home, lease_seconds=0)
    add(scheduler, "a")
    task = lease(scheduler)
    scheduler.lease_seconds = 1000
    assert scheduler.renew(task.number, task.token)
    scheduler.expire_leases()
    assert lease(scheduler) is None


def test_a_task_that_keeps_killing_workers_fails_alone(home, scheduler):
    add(scheduler, "deadly", "harmless")
    for _ in range(MOST_LOST_WORKERS):
        assert lease(scheduler).key == "deadly"
        assert scheduler.bury("w")
    assert not scheduler.bury("w")
    assert lease(scheduler).key == "harmless"
    deadly = home.ledger.tasks("j1")[0]
    assert deadly.state == "failed"
    assert "died" in deadly.error


def test_a_task_that_runs_alone_waits_for_the_others_and_holds_them_back(scheduler):
    add(scheduler, "before")
    add(scheduler, "timing", alone=True)
    add(scheduler, "after")
    for key in ("before", "timing", "after"):
        task = lease(scheduler)
        assert task.key == key
        assert lease(scheduler) is None
        scheduler.finish(task.number, task.token, {})


def test_restarts_requeue_a_task_without_holding_it_to_blame(home):
    add(started(home), "a")
    tokens = [lease(started(home)).token for _ in range(MOST_LOST_WORKERS + 2)]
    assert tokens == sorted(set(tokens))


def test_withdrawing_keeps_what_has_ended_and_stops_what_runs(home, scheduler):
    add(scheduler, "ended", "running", "queued")
    ended, running = lease(scheduler), lease(scheduler)
    scheduler.finish(ended.number, ended.token, {})
    assert sorted(scheduler.withdraw("j1", ["ended", "running", "queued"])) == ["queued", "running"]
    assert not scheduler.renew(running.number, running.token)
    assert [task.key for task in home.ledger.tasks("j1")] == ["ended"]


def test_an_outage_stops_the_job_and_keeps_the_task(home, scheduler):
    add(scheduler, "a")
    task = lease(scheduler)
    assert scheduler.halt(task.number, task.token, "Redis is away.")
    assert home.ledger.job("j1").error == "Redis is away."
    assert lease(scheduler) is None
    assert lease(started(home)).key == "a"
