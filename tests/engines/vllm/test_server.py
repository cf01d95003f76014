"""The flag as an operator uses it: `vllm serve`, an engine in its own process, and HTTP."""

import json
from dataclasses import replace

from harness import Run, requests
from proof import GATED, assert_gated
from server import complete, launched


def test_vllm_serve_stops_drafting_for_a_crowd(stock, patched, eagle, tmp_path):
    crowd = requests([(0, 24)] * 5)
    with launched(patched, eagle, GATED, tmp_path) as url:
        replies = [complete(url, load) for load in (crowd[:1], crowd, crowd[:1])]
    (tmp_path / "tokens.json").write_text(json.dumps(replies))
    run, plain = Run(eagle, tmp_path), stock.run(replace(eagle, method=None), load=crowd).tokens

    assert replies == [plain[:1], plain, plain[:1]]
    assert_gated(run)
    assert "spec-disable: drafting stops above a decode batch of 2" in run.log
