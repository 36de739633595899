"""Times Python callables by the rule that support/session.cpp applies to the C++ ones."""

import math
import timeit
from collections.abc import Callable, Sequence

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
    best = [math.inf] * len(timers)
    for repetition in range(settings.repetitions):
        for i, (timer, estimate) in enumerate(zip(timers, estimates, strict=True)):
            if repetition >= 3 and estimate > 2 * settings.seconds:
                continue
            calls = math.ceil(settings.seconds / estimate)
            if calls > 1:
                timer.timeit(1)
            best[i] = min(best[i], timer.timeit(calls) / calls)
    return best
