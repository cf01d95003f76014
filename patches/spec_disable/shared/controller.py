"""Chooses when to draft from the engine's own step times: the threshold `auto`.

Drafting pays while a step with drafts yields more tokens a request than it costs in steps without.
The yield depends on the traffic, and is tracked for the whole engine. The cost depends on the batch
size, and is measured for each band of sizes by a probe: a few steps on the side that is not in use.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from collections import deque
from math import exp, log, log2, sqrt
from statistics import median

BANDS_PER_DOUBLING = 4
PROBE_STEPS = 10  # at most: one that is clearly losing ends sooner
PROBE_BUDGET = 0.01  # the share of throughput that probes may lose
LEAST_PROBE_LOSS = 0.1  # counted even at a tie, which would otherwise be probed all the time
LONGEST_PROBE_STEP = 10  # in usual steps: more is a one-off, such as compiling a kernel
CLEAR_LOSS = log(1.4)
FIRST_SAMPLE_ERROR = 0.2  # a few samples say little of their own spread
MARGIN = 0.01  # the other side must lead by this, and by two standard errors
HALF_LIFE_SECONDS = 4.0  # of what is known about the traffic


class Acceptance:
    """Tokens a request in a step with drafts: a mean in which older steps count for less."""

    def __init__(self) -> None:
        self._weight = self._total = self._updated = 0.0

    def add(self, requests: int, tokens: int, now: float) -> None:
        kept = 0.5 ** ((now - self._updated) / HALF_LIFE_SECONDS)
        self._weight = kept * self._weight + requests
        self._total = kept * self._total + tokens
        self._updated = now

    @property
    def mean(self) -> float:
        return self._total / self._weight if self._weight else 1.0

    @property
    def relative_error(self) -> float:
        """A run of accepted drafts varies at most as a geometric distribution does."""
        return sqrt(max(1 - 1 / self.mean, 0.0) / max(self._weight, 1.0))


class Band:
    """Batch sizes that are close enough to share a decision."""

    def __init__(self, drafts: bool) -> None:
        self.drafts, self.largest = drafts, 0
        self.credit = 0.0  # the seconds that probes may still lose
        self.log_cost: float | None = None  # of a step with drafts, in steps without
        self.cost_error = 0.0
        self.recent: deque[float] = deque(maxlen=8)  # times of the side in use
        self._log_costs: deque[float] = deque(maxlen=3 * PROBE_STEPS)

    @property
    def can_compare(self) -> bool:
        return len(self.recent) == self.recent.maxlen

    def add(self, drafted: bool, seconds: float) -> None:
        """A probe is compared with the steps just before it, which had much the same batch."""
        if drafted == self.drafts:
            self.recent.append(seconds)
        elif self.can_compare:
            slower = log(seconds / median(self.recent))
            self._log_costs.append(slower if drafted else -slower)
            # Medians, so that a pause for garbage collection does not count.
            self.log_cost = middle = median(self._log_costs)
            spread = median(abs(sample - middle) for sample in self._log_costs)
            count = len(self._log_costs)
            self.cost_error = 2.5 * spread / sqrt(count) + FIRST_SAMPLE_ERROR / count**2


class Controller:
    """Ask `drafts` before each decode step, and `record` each one that had no prefill in it."""

    def __init__(self) -> None:
        self._acceptance = Acceptance()
        # Steps without drafts are the shorter ones, so starting there costs least.
        self._band = Band(drafts=False)
        self._bands = {0: self._band}
        self._number, self._position = 0, 0.0  # of the band, and of the smoothed batch size
        self._now = 0.0  # in seconds of recorded steps
        self._drafted = False
        self._probe_steps_left = self._probe_samples = 0

    def drafts(self, size: int) -> bool:
        self._follow(size)
        band = self._band
        is_due = band.credit > 0 or band.log_cost is None
        if is_due and band.can_compare and not self._probe_steps_left:
            self._probe_steps_left, self._probe_samples = PROBE_STEPS, 0
            band.credit = min(band.credit, 0.0)
        if not self._probe_steps_left:
            return band.drafts
        self._probe_steps_left -= 1
        return not band.drafts

    @property
    def prefers_drafts(self) -> bool:
        """The choice for the present batch, whether or not a probe is under way."""
        return self._band.drafts

    @property
    def threshold(self) -> int:
        """The largest batch so far at which it chooses to draft, or -1."""
        return max((band.largest for band in self._bands.values() if band.drafts), default=-1)

    def record(self, size: int, drafted: bool, seconds: float, tokens: int) -> None:
        """`seconds` is 0 for a step whose time is not known."""
        band = self._band
        self._now += seconds
        # With overlap, the first step after a switch holds some work of the other side.
        is_clean, self._drafted = drafted == self._drafted and seconds > 0, drafted
        if is_clean and drafted:
            self._acceptance.add(size, tokens, self._now)
        if is_clean and abs(_position_of(size) - self._position) < 2:
            band.add(drafted, seconds)

        lead = self._lead_of_other_side()
        error = 2 * sqrt(band.cost_error**2 + self._acceptance.relative_error**2)
        if drafted == band.drafts:
            band.credit += PROBE_BUDGET * seconds
        else:
            longest = LONGEST_PROBE_STEP * median(band.recent or [seconds])
            band.credit -= max(1 - exp(lead), LEAST_PROBE_LOSS) * min(seconds, longest)
            self._probe_samples += is_clean
            if self._probe_samples and lead + error < -CLEAR_LOSS:
                self._probe_steps_left = 0
        if lead - error > MARGIN:
            band.drafts = not band.drafts
            self._start_afresh()

    def _lead_of_other_side(self) -> float:
        """The logarithm of its speed over that of the side in use."""
        if self._band.log_cost is None:
            return 0.0
        gain = log(max(self._acceptance.mean, 1.0)) - self._band.log_cost
        return -gain if self._band.drafts else gain

    def _follow(self, size: int) -> None:
        """A batch that hovers between two bands stays in one. A jump is followed at once."""
        distance = _position_of(size) - self._position
        self._position += distance if abs(distance) > 2 else distance / 8
        if abs(self._position - self._number) > 0.75:
            self._number = round(self._position)
            if self._number not in self._bands:
                nearest = min(self._bands, key=lambda number: abs(number - self._number))
                self._bands[self._number] = Band(self._bands[nearest].drafts)
            self._band = self._bands[self._number]
            self._start_afresh()
        self._band.largest = max(self._band.largest, size)

    def _start_afresh(self) -> None:
        self._band.recent.clear()
        self._probe_steps_left = 0


def _position_of(size: int) -> float:
    return BANDS_PER_DOUBLING * log2(max(size, 1))
