"""preflight, on small stand-ins for the frameworks. tests/engines has the real ones."""

import json
import os
import shlex
import shutil
import signal
import subprocess
from traceback import FrameSummary

import pytest
from hypothesis import given
from hypothesis import strategies as st

import patchkit
from patchkit import Insert, Patch
from patchkit.host.redaction import Secrets
from patchkit.host.scripts.preflight.report import depends_on_gpu
from support import cli, contents, make_venv, mock_launchers, refused, write
from support.tripwires import dying_at_a_port, never_opened

SGLANG = "python -m sglang.launch_server --model-path model"
KEY = "sk-0123456789abcdef"
PATCH = Patch("faster", edits=[Insert("sglang.srt.scheduler", "MORE = 2", at="end")])


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = make_venv(tmp_path / "env")
    mock_launchers.install(tmp_path / "env", site)
    monkeypatch.chdir(write(tmp_path, {"model/model.safetensors": "", "draft/config.json": ""}))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    return site


@pytest.fixture
def check(site):
    return lambda line: patchkit.preflight(shlex.split(line), python="env/bin/python")


def errors(result):
    return "\n".join(map(str, result.problems))


def test_the_settings_in_effect_are_those_after_the_defaults(check):
    result = check(f"{SGLANG} --speculative-algo EAGLE")

    assert (result.ok, result.unchecked, result.model) == (True, [], "model")
    assert result.speculation == {"algorithm": "EAGLE", "num_steps": 3}
    assert result.notes == ["--speculative-algo is taken as short for --speculative-algorithm"]
    assert check(SGLANG).speculation == {}


@pytest.mark.parametrize("line", [SGLANG, "vllm serve model"])
def test_no_weights_no_port_and_no_write(line, check, site, tmp_path):
    path, before = dying_at_a_port(tmp_path / "tripwire"), contents(site)

    with never_opened(tmp_path / "model/model.safetensors"):
        result = check(f"PYTHONPATH={path} {line}")

    assert (result.ok, result.speculation, contents(site)) == (True, {}, before)
    launched = subprocess.run(shlex.split(f"env/bin/{line}"), env={"PYTHONPATH": path})
    assert launched.returncode == -signal.SIGSYS


def test_all_problems_come_together(check):
    result = check(
        f"{SGLANG} --tp-sise 2 --speculative 1 --speculative-disable-batch-threshold=8 --zzz"
        " --speculative-num-steps many --loader-config {a:1} --speculative-draft-model-path /no/d"
        " --fp8 stray '--tp-size 2' --device"
    )

    assert [problem.cause for problem in result.problems] == [
        "sglang has no flag --tp-sise",
        "sglang has no flag --speculative-disable-batch-threshold",
        "sglang has no flag --zzz",
        "--speculative is short for several flags",
        "--tp-size and its value are one word",
        "--speculative-num-steps: invalid int value: 'many'",
        "the value of --loader-config is not JSON",
        "--device: expected one argument",
        "no flag takes a word after --fp8",
        "the draft model /no/d does not exist",
    ]
    assert "did you mean --tp-size?" in errors(result)
    assert "the patch spec-disable adds it" in errors(result)
    assert result.speculation is None


def test_it_goes_on_where_the_parser_would_stop(check):
    assert [
        problem.cause for problem in check("vllm serve /no/model --early a b --zzz").problems
    ] == [
        "vllm has no flag --zzz",
        "argument --early: refused",
        "the model /no/model does not exist",
    ]


def test_an_unknown_flags_value_is_not_shown_as_the_model(check):
    result = check(f"vllm serve --model model --api-kye {KEY}")

    assert (result.model, KEY in repr(result)) == ("model", False)


def test_an_abbreviation_of_a_patchs_flag_names_the_patch(check):
    assert "spec-disable adds --speculative-d" in errors(check(f"{SGLANG} --speculative-disable 8"))


@pytest.mark.parametrize(
    "typed",
    [
        '{"method": "ngram", "n": 5}',  # split at the spaces
        '{"method":"ngram","n":5}',  # brace expansion
        '"{"method":"ngram","n":5}"',
        "\"{'method': 'ngram', 'n': 5}\"",
    ],
)
def test_json_that_bash_mangled_gets_a_form_that_works(typed, check):
    shell = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {typed}"], text=True)

    [problem] = check(
        f"vllm serve model --speculative-config {shlex.join(shell.splitlines())}"
    ).problems

    assert problem.cause == "the value of --speculative-config is not JSON"
    fixed = check(problem.next_step.replace("write", "vllm serve model"))
    assert fixed.speculation == {"method": "ngram", "n": 5}


def test_a_script_that_cut_a_call_in_half_is_caught(sglang, check):
    file = sglang / "python/sglang/srt/server_args.py"
    flag = '"--speculative-accept-threshold-acc",\n'
    file.write_text(file.read_text().replace(flag, flag + 'parser.add_argument("--mine")\n', 1))
    (sglang / "python/sglang/__init__.py").write_text("")  # the real one needs torch

    result = check(f"PYTHONPATH={sglang}/python {SGLANG}")

    assert result.problems[0].cause.startswith("sglang does not load: SyntaxError")
    assert result.problems[0].place.startswith(f"{file}:")


def test_lost_and_broken_patches(check, site):
    patchkit.apply(PATCH, target=site, verify="static")
    file = site / "sglang/srt/scheduler.py"
    assert check(SGLANG).ok

    file.write_text(file.read_text() + "def half(\n")
    assert "an edited file does not compile" in errors(check(SGLANG))
    file.write_text("STEPS = 1\n")
    [problem] = check(SGLANG).problems
    assert problem.cause == "the patch faster is lost"
    assert f"`patchkit apply --lost --python {site.parents[2]}/bin/python`" in problem.next_step


def test_an_interrupted_run_is_named_and_left(check, site):
    before = contents(write(site, {".patchkit/sglang/journal.json": "{}"}))

    assert "has not finished" in errors(check(SGLANG))
    assert contents(site) == before


def test_without_a_gpu_only_what_depends_on_it_is_excused(check):
    unsure = check(f"NO_GPU=1 {SGLANG} --fp8")

    assert (unsure.ok, unsure.problems, unsure.speculation) == (False, [], None)
    assert "there is no GPU: that type is not supported" in unsure.unchecked[0]
    assert "oops" in errors(check(f"NO_GPU=1 ALSO='assert 0, \"oops\"' {SGLANG}"))


def test_an_error_is_excused_for_what_its_code_asked_and_not_for_its_words(check):
    cached = f"NO_GPU=1 {SGLANG.removesuffix('model')} org/cached"

    assert "there is no GPU" in check(f"{cached} --tp-size 6").unchecked[0]
    assert "gpu_id must be positive" in errors(check(f"{cached} --tp-size=-2"))
    assert check(f"{cached} --tp-size 0").problems  # only another branch asks


@pytest.mark.parametrize(
    ("question", "depends"),
    [
        ("current_platform.is_sleep_mode_available()", True),
        ("get_platform().is_sm100", True),
        ("torch.cuda.device_count() > 1", True),
        ("current_platform.is_rocm()", False),
        ("self.cuda_graph_max_bs", False),
    ],
)
def test_which_conditions_ask_about_the_gpu(question, depends, tmp_path):
    write(tmp_path, {"checks.py": f"if not {question}:\n    raise ValueError\n"})
    frames = [FrameSummary(str(tmp_path / "checks.py"), 2, "check")]

    assert depends_on_gpu(ValueError(), frames, frames) is depends


def test_a_bare_assertion_shows_its_condition(check):
    assert "assertion failed: self.tp_size != 0" in errors(check(f"{SGLANG} --tp-size 0"))


def test_a_machine_with_a_gpu_is_excused_nothing(check, site, tmp_path):
    write(tmp_path, {"gpu/sitecustomize.py": "import glob; glob.glob = lambda pattern: [pattern]"})
    assert check(f"PYTHONPATH=gpu {SGLANG} --fp8").ok

    assert [
        problem.cause for problem in check(f"PYTHONPATH=gpu NO_GPU=1 {SGLANG} --fp8").problems
    ] == [
        "that type is not supported",
        "this machine has a GPU, but the framework finds none",
    ]
    assert check(f"PYTHONPATH=gpu NO_GPU=1 {SGLANG} --device cpu").ok
    write(site, {"sglang/srt/utils.py": "raise ImportError('libcuda.so.1: no such file')"})
    assert not check(SGLANG).problems
    assert check(f"PYTHONPATH=gpu {SGLANG}").problems


@pytest.mark.parametrize("name", ["DSN", "HF_TOKEN"])
def test_the_frameworks_error_shows_no_variable_of_the_launch(name, check):
    result = check(f"{name}={KEY} ALSO='int(os.environ[\"{name}\"])' {SGLANG}")

    assert f"base 10: '${name}'" in errors(result)


def test_hub_models(check):
    line = SGLANG.removesuffix("model")
    unsure = check(f"{line} org/other")

    assert (unsure.ok, unsure.problems, unsure.speculation) == (False, [], None)
    assert "org/other is neither a folder nor in the hub's cache" in unsure.unchecked[0]
    assert check(f"{line} org/cached").unchecked == []
    assert check(f"HF_HUB_OFFLINE=1 {line} org/other").problems
    assert check(f"{line} ./other").problems


def test_a_stand_in_model_excuses_only_errors_that_depend_on_the_model(check):
    line = f"{SGLANG.removesuffix('model')} org/other"

    assert "3 is odd" in errors(check(f"{line} --tp-size 3"))
    assert "page_size must be positive" in errors(check(f"{line} --page-size 0"))
    for unsure in (check(f"{line} --tp-size 64"), check(f"ALSO='{{}}[1]' {line}")):
        assert not unsure.problems
        assert "on a placeholder for the model" in unsure.unchecked[1]


@pytest.mark.parametrize(
    ("options", "exit_code"),
    [
        ("-- python -m sglang.launch_server --model-path org/cached", 0),
        ("-- python -m sglang.launch_server --model-path org/other", 3),
        ("-- NO_GPU=1 python -m sglang.launch_server --model-path model --fp8", 3),
        ("--strict -- python -m sglang.launch_server --model-path org/other", 1),
        ("-- python -m sglang.launch_server --model-path org/other --tp-size 3", 1),
    ],
)
def test_the_exit_code_is_0_only_if_the_checks_ran_to_their_end(site, options, exit_code):
    words = ["preflight", "--json", "--python=env", *options.split()]

    assert json.loads(cli(*words, expect=exit_code, cwd=".").stdout)["ok"] is (exit_code == 0)


@pytest.mark.parametrize(
    ("model", "draft", "missing"),
    [
        ("Plain", {}, "set_eagle3_layers_to_capture, get_embed_and_head"),
        ("Shared", {}, "set_eagle3_layers_to_capture"),
        ("Shared", {"eagle_config": {"use_aux_hidden_state": False}}, None),
        ("Ready", {}, None),
        ("Wrapper", {}, None),
        ("Unknown", {}, None),
    ],
)
def test_eagle3_needs_hooks_in_the_models_class(check, tmp_path, model, draft, missing):
    configs = {"model/config.json": {"architectures": [model]}, "draft/config.json": draft}
    write(tmp_path, {path: json.dumps(config) for path, config in configs.items()})

    result = check(f"{SGLANG} --speculative-algorithm EAGLE3 --speculative-draft-model-path draft")

    expected = [(f"it lacks: {missing}",)] if missing else []
    assert [problem.details for problem in result.problems] == expected
    assert result.is_sure == (model != "Unknown")


@pytest.mark.parametrize(("threshold", "is_reached"), [(47, True), (48, False), ("'auto'", True)])
def test_a_threshold_that_no_batch_can_exceed_is_a_problem(check, threshold, is_reached):
    settings = f"max_running_requests=48, speculative_disable_batch_threshold={threshold}"

    result = check(f'ALSO="vars(self).update({settings})" {SGLANG} --speculative-algorithm EAGLE')

    assert result.ok == is_reached
    assert ("at most 48 requests" in errors(result)) != is_reached


def test_a_program_that_is_not_there_is_no_pass(check, tmp_path):
    (tmp_path / "env/bin/vllm").unlink()

    result = check("vllm serve model")

    assert (result.ok, result.problems) == (False, [])


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import socket; socket.create_connection(('127.0.0.1', 0))", "need the network"),
        ("import multiprocessing; multiprocessing.Process().start()", "another process"),
        ("import os; os.execv('/bin/true', ['true'])", "another process"),
        ("exec(compile('', '/transformers_modules/m.py', 'exec'))", "--trust-remote-code"),
    ],
)
def test_what_it_will_not_do_is_left_unchecked(code, reason, check):
    result = check(f"ALSO={shlex.quote(code)} {SGLANG}")

    assert (result.ok, result.problems, result.speculation) == (False, [], None)
    assert reason in result.unchecked[0]


@pytest.mark.parametrize("line", [f"{SGLANG} --help", f"ALSO='import os; os.abort()' {SGLANG}"])
def test_an_early_end_is_no_pass(line, check):
    assert check(line).problems


@pytest.mark.parametrize(
    "words",
    [
        f"--api-key {KEY} --tp-size 3",
        f"--api={KEY} --tp-size 3",
        f"--api-kye {KEY}",
        f"--api-kye={KEY}",
        f"--api-key{KEY}",
        f"--api-key= {KEY}",
        f"--api-key --{KEY}",
        f"--loader-config {{user: me, password: {KEY}}}",
        f'--loader-config \'{{"url": "s3://me:{KEY}@bucket"}}\' --tp-size 3',
        "--config file",
    ],
)
def test_no_secret_is_shown(words, check, tmp_path):
    write(tmp_path, {"file": f"--model-path model --api-key {KEY} --tp-size 3"})

    result = check(f"{SGLANG} {words}")

    assert result.problems
    assert KEY[3:] not in repr(result)


@given(
    st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=8).filter(
        lambda key: "*" not in key and key[0] != "-"
    )
)
def test_a_secret_is_hidden_however_it_is_quoted(key):
    secrets = Secrets()
    secrets.learn_words(["--api-key", key])

    assert secrets.hidden(f"{key} {json.dumps(key)}") == '*** "***"'
    assert secrets.hidden(repr(key))[1:-1] == "***"


def test_no_secret_is_in_the_process_list(site):
    look = f"""import os, pathlib
pid = os.getpid()
while pid != {os.getpid()}:
    with open("seen", "a") as file:
        file.write(pathlib.Path(f"/proc/{{pid}}/cmdline").read_text())
    pid = int(pathlib.Path(f"/proc/{{pid}}/stat").read_text().rpartition(")")[2].split()[1])"""

    cli(
        "preflight",
        "--python=env",
        "--",
        f"ALSO={look}",
        *SGLANG.split(),
        "--api-key",
        KEY,
        cwd=".",
    )

    with open("seen") as file:
        seen = file.read()
    assert "--python=env" in seen
    assert KEY not in seen


def test_what_cannot_be_checked_is_refused(check, site, tmp_path):
    other = shutil.copytree(site, tmp_path / "other")

    assert "not a launch command" in refused(check, f"nohup {SGLANG}")
    assert "not a launch command" in refused(check, "vllm bench serve")
    assert "no program vllm" in refused(patchkit.preflight, ["vllm", "serve"])
    assert "another copy" in refused(patchkit.preflight, ["env/bin/vllm", "serve"], target=other)


def test_the_command(site):
    words = [
        "preflight",
        "--target",
        site,
        "NO_GPU=1",
        *SGLANG.split(),
        "--speculative-algorithm=A",
    ]

    printed = cli(*words, cwd=".").stdout

    assert (
        " Drafting algorithm = A\n          num_steps = 3\nUnchecked what depends on the" in printed
    )
    assert "--strict" in cli(words[0], "--strict", *words[1:], cwd=".", expect=1).stdout


def test_hosts(machines, site, tmp_path):
    write(machines.home("box"), {"my $model/config.json": ""})
    config = '{"method": "it\'s $HOME"}'
    command = ["--python", tmp_path / "env", "--", "vllm", "serve", "./my $model"]
    command += ["--speculative-config", config]
    names = ["--host=box", "--host=two", "--host=down"]

    document = json.loads(cli("preflight", "--json", *names, *command, expect=1).stdout)

    box, two, down = document["hosts"].values()
    assert (box["ok"], box["speculation"]) == (True, json.loads(config))
    assert two["errors"][0]["cause"] == "the model ./my $model does not exist"
    assert (document["ok"], down["ok"]) == (False, False)
    assert "Passed" in cli("preflight", "--host=box", *command).stdout
