"""LDS and the path to global memory. Both serve in order, so an access's end is known when it is issued."""

from collections import deque

from amdgl.simulator.timing.replay import Traffic
from amdgl.targets.timing import Timing


class Lds:
    """The banks, and for each pair of SIMDs a queue and a bus."""

    def __init__(self, timing: Timing, pairs: int) -> None:
        self.timing = timing
        self.banks_free = [0] * timing.lds_ports
        self.bus_free = [0] * pairs
        self.queues = [deque([0] * timing.lds_queue, timing.lds_queue) for _ in range(pairs)]

    def has_room_at(self, pair: int) -> int:
        return self.queues[pair][0]

    def use_banks(self, now: int, pair: int, cycles: int) -> int:
        port = pair % len(self.banks_free)
        self.banks_free[port] = max(now, self.banks_free[port]) + cycles
        return self.banks_free[port]

    def serve(self, now: int, pair: int, traffic: Traffic) -> int:
        """Return when the access is complete."""
        served = self.use_banks(now, pair, traffic.bank_cycles)
        first_pass = served - traffic.bank_cycles
        self.bus_free[pair] = max(served, max(first_pass, self.bus_free[pair]) + traffic.bus_cycles)
        self.queues[pair].append(self.bus_free[pair])
        return self.bus_free[pair] + self.timing.lds_latency


class VectorMemory:
    """The L1 cache, which takes a line at a time, and a fixed latency for all that lies behind it."""

    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        self.queue = deque([0] * timing.memory_queue, timing.memory_queue)
        self.in_flight: deque[tuple[int, int]] = deque()
        """When each access is complete, and its bytes."""
        self.bytes_in_flight = 0

    def has_room_at(self) -> int:
        return self.queue[0]

    def serve(self, now: int, traffic: Traffic) -> int:
        """Return when the access is complete."""
        timing, start = self.timing, max(now, self.queue[-1])
        while self.in_flight and self.bytes_in_flight + traffic.cache_bytes > timing.bytes_in_flight:
            complete, size = self.in_flight.popleft()
            start, self.bytes_in_flight = max(start, complete), self.bytes_in_flight - size
        self.queue.append(start + traffic.cache_cycles)
        complete = self.queue[-1] + (timing.scratch_latency if traffic.is_scratch else timing.memory_latency)
        self.in_flight.append((complete, traffic.cache_bytes))
        self.bytes_in_flight += traffic.cache_bytes
        return complete
