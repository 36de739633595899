"""Prints the results as C++: the types, with the times in comments."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from kiln_tune import cpp
from kiln_tune.layer import Layer
from kiln_tune.programs import Timing

# A smaller gain is noise, and not worth tying a type to one machine and release.
_WORTH_A_HINT = 1.03


@dataclass(frozen=True)
class Outcome:
    name: str
    layer: Layer
    layouts: Sequence[Timing]
    """Numbered as in `layer.layouts`. Empty if there is only one."""
    layout: str
    variants: Sequence[Timing]

    @property
    def gain(self) -> float:
        """Of the best variant over the automatic one."""
        return next(item.seconds for item in self.variants if item.number == 0) / self.variants[0].seconds


def _line(label: str, timing: Timing, best: Timing) -> str:
    time = timing.seconds * 1e6
    shown = f"{time:.0f}" if time >= 100 else f"{time:#.3g}"
    return f"//   {label:<15}{shown:>8} us {timing.seconds / best.seconds:6.2f}  {timing.description}"


def layer(outcome: Outcome) -> str:
    lines = []
    if outcome.layouts:
        lines.append(f"// {outcome.name}: the fastest layout is {outcome.layout}.")
        lines += [_line(outcome.layer.layouts[item.number], item, outcome.layouts[0]) for item in outcome.layouts]
    variant = outcome.variants[0].number if outcome.gain >= _WORTH_A_HINT else 0
    verdict = f"variant {variant} is {outcome.gain:.2f} times as fast as" if variant else "no variant clearly beats"
    lines.append(f"// {outcome.name} in {outcome.layout}: {verdict} the automatic one.")
    for item in outcome.variants:
        lines.append(_line(f"variant {item.number}" if item.number else "automatic", item, outcome.variants[0]))
    lines.append(f"using {outcome.name} = {cpp.operator_type(outcome.layer, outcome.layout, variant)};")
    return "\n".join(lines)


def summary(outcomes: Sequence[Outcome]) -> str:
    close = sum(outcome.gain <= 1.1 for outcome in outcomes)
    worst = max(outcomes, key=lambda outcome: outcome.gain)
    return (
        f"// The automatic variant is within 10% of the best on {close} of {len(outcomes)} layers.\n"
        f"// Its time over the best is {geometric_mean(outcome.gain for outcome in outcomes):.2f} in the geometric "
        f"mean, and at most {worst.gain:.2f}, for {worst.name}."
    )
