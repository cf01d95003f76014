"""A user's prompts: read from a file, and put into the form that the server takes."""

import codecs
import json
import random
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from patchkit.host.errors import refusal
from patchkit.tuning.connection import Json
from patchkit.tuning.server import Server

_FORMS = 'write {"prompt": "..."}, {"messages": [...]}, {"text": "..."} or {"input_ids": [...]}'


def read_prompts(path: Path) -> list[Json]:
    """Each prompt as `messages`, `text` or `input_ids`, in a fixed but mixed order."""
    prompts = []
    for place, entry in _entries(path, _text_of(path)):
        if (prompt := _as_prompt(entry)) is None:
            raise refusal("this entry holds no prompt", _FORMS, place=place)
        prompts.append(prompt)
    if not prompts:
        raise refusal("the file has no prompts", "put one on each line", place=str(path))
    random.Random(0).shuffle(prompts)  # files are often sorted, and a small batch takes only a few
    return prompts


def question(text: str) -> Json:
    return {"messages": [{"role": "user", "content": text}]}


def _as_prompt(entry: object) -> Json | None:
    match entry:
        case {"input_ids": [_, *_] as ids} | ([_, *_] as ids):
            return {"input_ids": ids} if all(type(it) is int and it >= 0 for it in ids) else None
        case {"messages": [*turns]} if all(isinstance(it, dict) and "role" in it for it in turns):
            while turns and turns[-1]["role"] == "assistant":  # a logged chat has its answer
                turns.pop()
            return {"messages": turns} if turns else None
        case {"prompt": str() as text} | (str() as text) if text.strip():
            return question(text)
        case {"text": str() as text} if text.strip():
            return {"text": text}
    return None


def as_inputs(prompts: Sequence[Json], server: Server, notes: list[str]) -> list[Json]:
    """The prompts as `/generate` takes them, with chats in the model's template if possible."""
    if not server.info.has_tokenizer and any("input_ids" not in prompt for prompt in prompts):
        raise refusal(
            "the server runs with --skip-tokenizer-init, so it takes no text",
            'give --prompts a file with {"input_ids": [...]} on each line',
            place=server.info.url,
        )
    has_template = server.info.has_tokenizer and server.chat_tokens(question("Hello")["messages"])
    inputs, untemplated = [], 0
    for prompt in prompts:
        if "messages" not in prompt:
            inputs.append(prompt)
        elif has_template and (tokens := server.chat_tokens(prompt["messages"])):
            inputs.append({"input_ids": tokens})
        else:
            inputs.append({"text": _transcript(prompt["messages"])})
            untemplated += 1
    if untemplated:
        notes.append(
            f"the server gave no chat template for {untemplated} of the prompts (none does before "
            '0.5.12), so they went as "User: ... Assistant:". That can shift acceptance; for exact '
            'input, give --prompts templated lines as {"text": "..."}'
        )
    return inputs


def _transcript(messages: Sequence[Json]) -> str:
    turns = [f"{str(it['role']).capitalize()}: {_words(it.get('content'))}" for it in messages]
    return "\n\n".join([*turns, "Assistant:"])


def _words(content: object) -> str:
    if isinstance(content, list):  # OpenAI's list of parts
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return str(content or "")


def _text_of(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise refusal(
            f"cannot read the prompts: {error.strerror}", "check the path", place=str(path)
        ) from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode("utf-16" if wide else "utf-8-sig")):
            return text
    raise refusal("the prompts are not UTF-8 text", "save the file as UTF-8", place=str(path))


def _entries(path: Path, text: str) -> Iterator[tuple[str, object]]:
    """Each entry with its place: a JSON array's items, JSON lines, or else plain lines."""
    whole = None
    with suppress(ValueError):
        whole = json.loads(text)
    if isinstance(whole, list) and not _as_prompt(whole):
        yield from ((f"{path}, item {number}", it) for number, it in enumerate(whole, 1))
        return
    is_json = path.suffix in (".json", ".jsonl") or re.match(r'\s*(\{\s*"|\[\s*\d+\s*,)', text)
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line.strip():
            try:
                yield f"{path}:{number}", json.loads(line) if is_json else line.strip()
            except ValueError:
                raise refusal("this line is not JSON", _FORMS, place=f"{path}:{number}") from None
