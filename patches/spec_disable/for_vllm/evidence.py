"""What was run on vLLM's engine, and what was not."""

from patchkit import Evidence

EVIDENCE: list[Evidence] = []
