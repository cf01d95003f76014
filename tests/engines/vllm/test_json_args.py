"""json-args, on the real command line."""

import json
import re
import shlex

import pytest

SETTINGS = {"method": "eagle3", "model": "/models/draft", "num_speculative_tokens": 3}
JSON = json.dumps(SETTINGS)
TIGHT = json.dumps(SETTINGS, separators=(",", ":"))
YAML = "# a draft\nmethod: eagle3\nmodel: /models/draft\nnum_speculative_tokens: 3\n"


def refusal(parsed):
    assert parsed.exit_code == 2
    return parsed.output.partition("error: ")[2]


def test_unpatched_neither_mangled_json_nor_a_path_gets_a_useful_answer(stock_cli, tmp_path):
    (tmp_path / "spec.json").write_text(JSON)
    mangled = refusal(stock_cli.serve(f"--speculative-config {JSON}"))
    path = refusal(stock_cli.serve("--speculative-config spec.json", tmp_path))

    assert "Value {method: cannot be converted to <function loads" in mangled
    assert "Value spec.json cannot be converted to <function loads" in path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("spec.json", JSON.encode()),
        ("spec.json", json.dumps(SETTINGS, indent="\t").replace("\n", "\r\n").encode("utf-8-sig")),
        ("spec.json", JSON.encode("utf-16")),
        ("spec.yaml", YAML.encode()),
        ("SPEC.YML", f"---\n{YAML}".replace("\n", "\r\n").rstrip().encode("utf-8-sig")),
        ("spec.yaml", YAML.encode("utf-16")),
        ("my spec:1", YAML.encode()),
    ],
)
def test_a_file_as_users_save_it(patched_cli, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    values = patched_cli.values(f"--speculative-config '{name}'", tmp_path)

    assert values["speculative_config"] == repr(SETTINGS)


@pytest.mark.parametrize(
    "options",
    [
        "--speculative-config=spec.yaml",
        "--speculative_config spec.yaml",
        "--speculative-conf spec.yaml",
        "-sc spec.yaml",
        "--config serve.yaml",
    ],
)
def test_each_way_to_name_the_flag(patched_cli, tmp_path, options):
    (tmp_path / "spec.yaml").write_text(YAML)
    (tmp_path / "serve.yaml").write_text("speculative-config: spec.yaml\n")

    assert patched_cli.values(options, tmp_path)["speculative_config"] == repr(SETTINGS)


def test_each_flag_whose_help_offers_json_takes_a_file(patched_cli, stock_cli, tmp_path):
    (tmp_path / "empty.json").write_text("{}")
    flags = [
        flag for flag, help in stock_cli.outline["serve"].items() if "valid JSON string" in help
    ]

    assert len(flags) > 10
    for flag in flags:
        from_file = patched_cli.serve(f"{flag} empty.json", tmp_path)
        assert from_file == patched_cli.serve(f"{flag} {{}}"), flag


@pytest.mark.parametrize(
    ("flag", "content", "inline"),
    [
        ("--compilation-config", "mode: 0", """'{"mode": 0}'"""),
        ("--eplb-config", '{"window_size": 2k}', """'{"window_size": 2000}'"""),
        ("--hf-overrides", "rms_norm_eps: 1e-6", """'{"rms_norm_eps": 1e-6}'"""),
        ("--additional-config", "on_day: 2026-01-01", """'{"on_day": "2026-01-01"}'"""),
        ("--model-loader-extra-config", "a: 1", """'{"a": 1}'"""),
        ("--default-chat-template-kwargs", "think: false", """'{"think": false}'"""),
        ("--allowed-origins", "- https://a.invalid", """'["https://a.invalid"]'"""),
        ("--lora-modules", "name: a\npath: /a", "a=/a"),
        ("--lora-modules c=/c", "[{name: a, path: /a}, {name: b, path: /b}]", "a=/a b=/b"),
    ],
)
def test_a_file_means_what_its_settings_mean_inline(patched_cli, tmp_path, flag, content, inline):
    (tmp_path / "a.yaml").write_text(content)

    assert patched_cli.values(f"{flag} a.yaml", tmp_path) == patched_cli.values(f"{flag} {inline}")


@pytest.mark.parametrize(
    "options",
    [
        "--speculative-config spec.yaml --speculative-config.num_speculative_tokens 5",
        "-sc.num_speculative_tokens=5 --speculative-config spec.yaml",
        "-sc spec.yaml -sc.num_speculative_tokens 5 --speculative-config.method eagle3",
    ],
)
def test_dotted_flags_go_on_top_of_a_file(patched_cli, tmp_path, options):
    (tmp_path / "spec.yaml").write_text(YAML)
    values = patched_cli.values(options, tmp_path)

    assert values["speculative_config"] == repr(SETTINGS | {"num_speculative_tokens": 5})


@pytest.mark.parametrize(
    ("flag", "typed", "arrived", "meant"),
    [
        ("--speculative-config", JSON, "{method: eagle3, model: /models/draft, num_", JSON),
        ("--speculative-config", f'"{JSON}"', "{method: eagle3, model: /models/draft, num_", JSON),
        ("--speculative-config", TIGHT, "method:eagle3 model:/models/draft num_", JSON),
        ("-cc", '{"custom_ops": ["none"]}', "{custom_ops: [none]}", None),
        ("--hf-overrides", '{"a": {"b": 1.5, "c": "s3://d"}}', "{a: {b: 1.5, c: s3://d}}", None),
        ("--hf-overrides.rope", '{"type":"yarn"}', "{type:yarn}", None),
        ("--allowed-origins", '["*"]', "[*]", None),
        ("--lora-modules", '{"name": "a", "path": "/a"}', "{name: a, path: /a}", None),
    ],
)
def test_mangled_json_gets_a_form_that_works(patched_cli, flag, typed, arrived, meant):
    message = refusal(patched_cli.serve(f"{flag} {typed} --port 8001"))
    offered = re.search(r"(?:one by one|each shell):\n(.*)\nA JSON or YAML", message, re.DOTALL)[1]

    assert f"What arrived:\n    {arrived}" in message
    assert "The shell ate the quotes" in message
    assert patched_cli.values(offered) == patched_cli.values(f"{flag} '{meant or typed}'")


@pytest.mark.parametrize("typed", ['{"a":1,"b":{"c":2,"d":3}}', '{"cuda:1": "cuda:0"}'])
def test_nothing_is_offered_where_the_shell_has_left_too_little(patched_cli, typed):
    message = refusal(patched_cli.serve(f"--hf-overrides {typed}"))

    assert "The shell ate the quotes" in message
    assert "one by one" not in message


@pytest.mark.parametrize("text", ['{"method": "ngram",}', "{'method': 'ngram'}"])
def test_a_typing_mistake_is_not_blamed_on_the_shell(patched_cli, text):
    message = refusal(patched_cli.serve(f"--speculative-config {shlex.quote(text)}"))

    assert "at character" in message
    assert "shell" not in message


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.yaml", None, "No such file"),
        (".", None, "Is a directory"),
        ("a.json", b'{\n"method": ngram}', "line 2"),
        ("a.yaml", b"a: 1\n b: 2", "line 2"),
        ("a.yaml", b"a: !!python/name:os.getcwd", "does not parse"),
        ("a.yaml", b"\xff\xff\xff", "does not parse"),
        ("a.yaml", b"", "holds no settings"),
        ("a.yaml", b"method=ngram", "holds no settings"),
        ("/dev/zero", None, "larger than 1 MiB"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(patched_cli, tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    message = refusal(patched_cli.serve(f"--speculative-config {name}", tmp_path))

    assert message.startswith("argument --speculative-config: ")
    assert str(tmp_path / name) in message
    assert cause in message


@pytest.mark.parametrize(
    "options",
    [
        f"--speculative-config '{JSON}' --chat-template a.json --served-model-name a:1 b.yaml",
        f"--speculative-config='{JSON}' -sc.method ngram -O1",
        "--speculative-config None --hf-overrides '' --additional-config text",
        "--pt-load-map-location cuda:0",
        """--eplb-config '{"window_size": 2k}' -cc.custom_ops+ all,-rms_norm""",
        """--lora-modules a=/a.json '{"name": "b", "path": "/b"}' --seed -1""",
        "--hf-overrides.start '[INST]' --hf-overrides.template '{{ a }}'",
    ],
)
def test_what_parsed_before_parses_alike(patched_cli, stock_cli, options):
    assert stock_cli.values(options).items() <= patched_cli.values(options).items()


def test_a_model_after_the_flag_stays_the_model(patched_cli, tmp_path):
    (tmp_path / "spec.yaml").write_text(YAML)

    assert patched_cli("serve -sc spec.yaml a/b", tmp_path).values["model_tag"] == "'a/b'"
