"""The flag as an operator uses it: `vllm serve`, an engine in its own process, and HTTP."""

from harness import requests
from proof import GATED, assert_gated
from server import alone_crowded_alone


def test_vllm_serve_stops_drafting_for_a_crowd(stock, patched, eagle, tmp_path):
    run = alone_crowded_alone(patched, stock, eagle, GATED, requests([(0, 24)] * 5), tmp_path)

    assert_gated(run)
    assert "spec-disable: drafting stops above a decode batch of 2" in run.log
