"""The threshold, the drafting state and the skipped steps, for the framework's own /metrics.

Added by patchkit's spec-disable patch; `patchkit revert` removes it.
"""

from typing import Any


class Metrics:
    """`prefix` is the framework's name, and `label_names` those of its scheduler's metrics."""

    def __init__(self, prefix: str, label_names: list[str]) -> None:
        # Late, because the import fixes whether metrics are shared between processes.
        from prometheus_client import Counter, Gauge

        self._threshold = Gauge(
            f"{prefix}:spec_disable_threshold",
            "Largest batch size that drafts. 0 means every size, and -1 none.",
            label_names,
            multiprocess_mode="mostrecent",
        )
        self._drafting = Gauge(
            f"{prefix}:spec_disable_drafting",
            "1 if drafting is on at the latest batch size, else 0.",
            label_names,
            multiprocess_mode="mostrecent",
        )
        self._skipped_steps = Counter(
            f"{prefix}:spec_disable_skipped_steps", "Steps that did not draft.", label_names
        )

    def record(self, label_values: list[Any], update: dict[str, int]) -> None:
        """`update` comes from `Policy.metrics_update`."""
        self._threshold.labels(*label_values).set(update["threshold"])
        self._drafting.labels(*label_values).set(update["drafting"])
        self._skipped_steps.labels(*label_values).inc(update["newly_skipped"])
