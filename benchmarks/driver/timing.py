"""Times Python callables by the rule that support/session.cpp applies to the C++ ones."""

import math
import time
import timeit
from collections.abc import Callable, Sequence
from dataclasses import replace

from driver.model import Settings


def _estimate(timer: timeit.Timer) -> float:
    timer.timeit(1)  # The first call generates code and touches pages.
    calls = 1
    while (elapsed := timer.timeit(calls)) < 1e-3:
        calls *= 4
    return elapsed / calls


def best_times(runs: Sequence[Callable[[], object]], settings: Settings) -> list[float]:
    """The seconds of one call of each, from the best of its repetitions, which take turns."""
    timers = [timeit.Timer(run) for run in runs]
    estimates = [_estimate(timer) for timer in timers]
    counts = [settings.repetitions_of(estimate) for estimate in estimates]
    best = [math.inf] * len(timers)
    for repetition in range(settings.repetitions):
        for i, (timer, estimate) in enumerate(zip(timers, estimates, strict=True)):
            if repetition >= counts[i]:
                continue
            calls = math.ceil(settings.seconds / estimate)
            if calls == 1 and counts[i] == 1:
                best[i] = estimate
                continue
            if calls > 1:
                timer.timeit(1)
            best[i] = min(best[i], timer.timeit(calls) / calls)
    return best


class Pacer:
    """Shares a run's time equally among the layers that are left, and a layer's among its candidates.

    It is a target and no bound: a candidate is always called twice, and a short one always gets every repetition.
    """

    _MOST_CANDIDATES = 33
    _TIMED_SHARE = 0.6  # The rest goes on making data, checking results and untimed calls.

    def __init__(self, seconds: float, layers: int) -> None:
        self._deadline = time.monotonic() + seconds
        self._layers = layers

    def next(self, settings: Settings, candidates: int | None) -> Settings:
        """The next layer's settings. `candidates` is how many the one before had."""
        layer = (self._deadline - time.monotonic()) / self._layers
        self._layers -= 1
        repetition = self._TIMED_SHARE * layer / (candidates or self._MOST_CANDIDATES) / settings.repetitions
        return replace(settings, seconds=min(max(repetition, 1e-3), settings.seconds), least_repetitions=1)
