"""Chooses when to draft from the engine's own step times: the threshold `auto`.

Drafting pays while a step with drafts yields more tokens a request than it costs in steps without.
The yield depends on the traffic, and is tracked for the whole engine. The cost depends on the batch
size, and is measured for each band of sizes by probes: a few steps on the side that is not in use.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from collections import deque
from dataclasses import dataclass, field
from math import exp, hypot, inf, log, log2, sqrt
from statistics import median, median_high, median_low

BANDS_PER_DOUBLING = 4
MARGIN = 0.01  # the other side must lead by this, and by one standard error
SETTLING_SECONDS = 30.0  # so soon after a change, it must lead by three
TIE = 0.04  # a batch that moves to a band with a smaller difference stays on its side
REVIEW_SECONDS = 0.25

PROBE_BUDGET = 0.007  # the share of throughput that probes may lose
PROBE_ADVANCE = 0.4  # seconds that they may lose ahead of the budget, while the choice is in doubt
USUAL_PROBE_LOSS = 0.02  # seconds; this sets a probe's length
FIRST_PROBE_SECONDS = 0.2  # at the speed of the side in use, since its loss is not known
LEAST_STEP_LOSS = 0.04  # in steps; counted even at a tie, or it would be probed all the time
LONGEST_PROBE = 16  # in steps
LONG_STEP_SECONDS = 0.1  # beside such a step a switch costs little, so a probe can be a single one
LONGEST_DELAY = 4  # in steps; a later result is not coming, as after a live change
BASELINE_STEPS = 4  # at least, on the side in use, between two probes
LARGEST_COST = log(10)  # more is a one-off, such as compiling a kernel


class Mean:
    """Tokens a request, with older steps counting for less."""

    def __init__(self, half_life_seconds: float) -> None:
        self.half_life_seconds = half_life_seconds
        self.value, self.weight = 1.0, 0.0

    def add(self, requests: int, tokens: int) -> None:
        self.weight += requests
        self.value += (tokens - requests * self.value) / self.weight

    def age(self, seconds: float) -> None:
        self.weight *= 0.5 ** (seconds / self.half_life_seconds)


class Acceptance:
    """A long mean is precise. It starts again from a short one when the traffic has changed."""

    def __init__(self) -> None:
        self._short, self._long = Mean(1.0), Mean(20.0)

    def add(self, requests: int, tokens: int) -> None:
        short, long = self._short, self._long
        short.add(requests, tokens)
        long.add(requests, tokens)
        if abs(short.value - long.value) > 3 * self._error_of(short):
            long.value, long.weight = short.value, short.weight

    def age(self, seconds: float) -> None:
        self._short.age(seconds)
        self._long.age(seconds)

    def estimate(self) -> tuple[float, float]:
        """The logarithm of the tokens a request in a step with drafts, and its standard error."""
        tokens = max(self._long.value, 1.0)
        return log(tokens), self._error_of(self._long) / tokens

    def _error_of(self, mean: Mean) -> float:
        # The number of accepted drafts has a variance of about its mean.
        return sqrt(max(self._long.value - 1, 0.2) / max(mean.weight, 1.0))


class Band:
    """Batch sizes that are close enough to share a decision."""

    def __init__(self, number: int, drafts: bool) -> None:
        self.number, self.drafts = number, drafts
        self.largest, self.changed_at = 0, -inf
        self.costs: deque[float] = deque(maxlen=9)  # one for each probe
        # The logarithm of a step with drafts over a step without, and its standard error.
        self.cost, self.error = 0.0, inf

    def add(self, cost: float) -> None:
        self.costs.append(min(cost, LARGEST_COST))
        # Medians, so that a pause for garbage collection does not count.
        self.cost, count = median(self.costs), len(self.costs)
        spread = median(abs(sample - self.cost) for sample in self.costs)
        # A few probes say little of their own spread.
        self.error = hypot(1.8 * spread / sqrt(count), 0.15 / count**1.5)

    def borrow_from(self, neighbour: "Band") -> None:
        """Until its first probe, a band goes by one nearby."""
        self.cost = neighbour.cost
        self.error = neighbour.error + 0.08 * abs(self.number - neighbour.number)


@dataclass
class Probe:
    band: Band
    drafts: bool
    steps: int
    baseline: float  # seconds a step just before it, on the side in use
    very_long: float  # seconds; in a longer step a prefill hardly counts
    started: int = 0
    # The seconds of each step and of the one after, and whether it only decoded a similar batch.
    results: list[tuple[float, bool]] = field(default_factory=list)

    def times(self) -> list[float]:
        """Seconds a step. The first step after each switch holds work of both sides."""
        results = self.results[1 : self.steps]
        if self.steps == 1 and len(self.results) == 2:
            seconds, comparable = zip(*self.results, strict=True)
            results = [(max(sum(seconds) - self.baseline, self.baseline), all(comparable))]
        times = [time for time, is_comparable in results if is_comparable]
        shortest = min((time for time, _ in results), default=0.0)
        # A rough time is better than another costly probe.
        return [shortest] if not times and shortest > self.very_long else times


class Controller:
    """Ask `drafts` before each step. Its answer, and the two properties, change only there."""

    def __init__(self) -> None:
        self._acceptance = Acceptance()
        self._band = Band(0, drafts=False)
        self._bands = {0: self._band}
        self._position = 0.0  # of the smoothed batch size, in bands
        self._times: deque[tuple[float, bool, float]] = deque(maxlen=16)  # since the last probe
        self._probe: Probe | None = None
        self._empty_probes = 0  # in a row
        self._credit = 0.0  # the seconds that probes may still lose
        self._now = self._reviewed_at = 0.0  # in seconds of decoding
        self._clean_seconds = 0.0  # of the latest step with no prefill and no switch
        self._other_times = deque([0.0], maxlen=4)  # of the latest steps that had one
        self._drafted = False  # in the latest step that has finished
        self._is_review_due = False

    @property
    def prefers_drafts(self) -> bool:
        """The choice for the present batch, whether or not a probe is under way."""
        return self._band.drafts

    @property
    def threshold(self) -> int:
        """The largest batch so far at which it chooses to draft, or -1."""
        return max((band.largest for band in self._bands.values() if band.drafts), default=-1)

    def drafts(self, size: int) -> bool:
        self._follow(size)
        if self._is_review_due or self._now - self._reviewed_at >= REVIEW_SECONDS:
            self._review()
        if probe := self._probe:
            probe.started += 1
            if probe.started <= probe.steps:
                return probe.drafts
            if probe.started > probe.steps + LONGEST_DELAY:
                self._finish(probe)
        return self._band.drafts

    def record_tokens(self, requests: int, tokens: int) -> None:
        """What a step made that verified drafts."""
        self._acceptance.add(requests, tokens)

    def record_step(self, size: int, drafted: bool, seconds: float, only_decoded: bool) -> None:
        """Every step that `drafts` decided, in order."""
        position, probe = _position_of(size), self._probe
        is_clean, self._drafted = only_decoded and drafted == self._drafted, drafted
        self._clean_seconds = seconds if is_clean else self._clean_seconds
        self._now += self._clean_seconds
        if probe and (probe.results or drafted == probe.drafts):
            probe.results.append((seconds, only_decoded and abs(position - probe.band.number) < 2))
        elif is_clean:
            self._times.append((position, drafted, seconds))
            self._is_review_due |= len(self._times) == BASELINE_STEPS
        else:
            self._other_times.append(seconds)
        if probe and len(probe.results) >= max(probe.steps, 2):
            self._finish(probe)

    def _follow(self, size: int) -> None:
        """A batch that hovers between two bands stays in one. A jump is followed at once."""
        distance = _position_of(size) - self._position
        self._position += distance if abs(distance) > 2 else distance / 4
        if abs(self._position - self._band.number) > 0.75:
            self._enter(round(self._position))
        self._band.largest = max(self._band.largest, size)

    def _enter(self, number: int) -> None:
        if number not in self._bands:
            # Steps without drafts are the shorter ones, so starting there costs least.
            neighbour = self._measured_near(number, doublings=1)
            self._bands[number] = Band(number, drafts=bool(neighbour and neighbour.drafts))
        band = self._bands[number]
        if band.error < inf and abs(self._lead_of_other_side(band)[0]) < TIE:
            band.drafts = self._band.drafts
        self._band, self._is_review_due = band, True
        if self._probe and abs(number - self._probe.band.number) > BANDS_PER_DOUBLING:
            self._finish(self._probe)

    def _measured_near(self, number: int, doublings: int) -> Band | None:
        for distance in range(1, doublings * BANDS_PER_DOUBLING + 1):
            for band in (self._bands.get(number + distance), self._bands.get(number - distance)):
                if band and band.costs:
                    return band
        return None

    def _review(self) -> None:
        self._credit += PROBE_BUDGET * (self._now - self._reviewed_at)
        self._acceptance.age(self._now - self._reviewed_at)
        self._reviewed_at, self._is_review_due = self._now, False
        if self._probe:
            return
        neighbour = self._measured_near(self._band.number, doublings=2)
        if neighbour and not self._band.costs:
            self._band.borrow_from(neighbour)
        for band in self._bands.values():
            lead, error = self._lead_of_other_side(band)
            is_settling = self._now - band.changed_at < SETTLING_SECONDS
            if lead > MARGIN + (3 if is_settling else 1) * error:
                band.drafts, band.changed_at = not band.drafts, self._now
        self._probe = self._affordable_probe()

    def _lead_of_other_side(self, band: Band) -> tuple[float, float]:
        """The logarithm of its speed over that of the side in use, and its standard error."""
        tokens, error = self._acceptance.estimate()
        gain = tokens - band.cost
        return -gain if band.drafts else gain, hypot(error, band.error)

    def _affordable_probe(self) -> Probe | None:
        band = self._band
        # Only the latest steps are comparable: they had much the same requests.
        times = [
            seconds
            for position, drafted, seconds in self._times
            if drafted == band.drafts and abs(position - self._position) <= 1
        ]
        if len(times) < BASELINE_STEPS:
            return None
        baseline = median(times)
        step_loss = self._step_loss(band, baseline)
        steps = int(USUAL_PROBE_LOSS / step_loss)
        if not band.costs:  # a few samples, in case one has a pause in it
            steps = min(int(FIRST_PROBE_SECONDS / baseline), 4)
        shortest = 1 if baseline > LONG_STEP_SECONDS and not band.drafts else 2
        # Where most steps have a prefill in them, a short probe measures nothing.
        steps = min(max(steps, shortest << self._empty_probes), LONGEST_PROBE)
        lead, error = self._lead_of_other_side(band)
        is_in_doubt = lead + 2 * error > 0 or 0 < len(band.costs) < 3
        if steps * step_loss > self._credit + (PROBE_ADVANCE if is_in_doubt else 0.0):
            return None
        very_long = inf if band.costs else max(3 * median_high(self._other_times), PROBE_ADVANCE)
        return Probe(band, not band.drafts, steps, baseline, very_long)

    def _step_loss(self, band: Band, baseline: float) -> float:
        """The seconds that one step of a probe is expected to lose."""
        lead, _ = self._lead_of_other_side(band)
        length = exp(-band.cost if band.drafts else band.cost)
        return baseline * max(length * (1 - exp(lead)), LEAST_STEP_LOSS)

    def _finish(self, probe: Probe) -> None:
        if times := probe.times():
            slower = log(median_low(times) / probe.baseline)
            probe.band.add(slower if probe.drafts else -slower)
        self._empty_probes = 0 if times else min(self._empty_probes + 1, 3)
        loss = min(probe.started, probe.steps) * self._step_loss(probe.band, probe.baseline)
        # A debt from a large batch must not stop the cheap probes of a small one.
        self._credit = max(self._credit - loss, -PROBE_ADVANCE)
        self._times.clear()
        self._probe, self._is_review_due = None, True


def _position_of(size: int) -> float:
    return BANDS_PER_DOUBLING * log2(max(size, 1))
