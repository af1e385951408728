"""Teams of threads, whose servers a test can watch, delay and lose."""

import threading
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor

from pasca.jobs.context import StoppedError


class Lease:
    """`on_call(rank, name, method, arguments, run)` stands between a worker and a server."""

    def __init__(self, size, checkpoint=None, save_at=None, on_call=None):
        self.size, self.checkpoint, self.save_at = size, checkpoint, save_at
        self.on_call = on_call or (lambda rank, name, method, arguments, run: run())
        self.objects, self.lock, self.ended = defaultdict(Future), threading.Lock(), False
        self.offers = 0

    def run(self, handler):
        """Rank 0's result, once every rank has returned."""

        def work(rank):
            try:
                return handler(Member(self, rank))
            except BaseException:
                self.ended = True
                raise

        with ThreadPoolExecutor(self.size) as threads:
            ranks = [threads.submit(work, rank) for rank in range(self.size)]
        for rank in ranks:
            if not isinstance(rank.exception(), StoppedError):
                rank.result()
        return ranks[0].result()


class Member:
    """One rank's `TaskContext` and `Team`. It is preempted at the lease's offer `save_at`."""

    def __init__(self, lease, rank):
        self.lease, self.rank, self.size, self.team = lease, rank, lease.size, self

    def share(self, name, make):
        with self.lease.lock:
            made = self.lease.objects[name]
        if self.rank == 0:
            made.set_result(make())
        return Handle(self, name, made.result(timeout=60))

    def check(self):
        if self.lease.ended:
            raise StoppedError

    def offer_checkpoint(self, state):
        self.lease.offers += 1
        if self.lease.offers == self.lease.save_at:
            self.lease.checkpoint = state()
            raise StoppedError

    def last_checkpoint(self):
        return self.lease.checkpoint


class Handle:
    def __init__(self, member, name, target):
        self.member, self.name, self.target = member, name, target

    def call(self, method, *arguments):
        lease, future = self.member.lease, Future()

        def run():
            with lease.lock:
                return getattr(self.target, method)(*arguments)

        try:
            future.set_result(lease.on_call(self.member.rank, self.name, method, arguments, run))
        except Exception as error:
            future.set_exception(error)
        return future
