"""The sweep's prompts, built in or from a file, and their conversion to server inputs."""

import codecs
import json
import random
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from patchkit.host.errors import refusal
from patchkit.tuning.http_client import Json
from patchkit.tuning.server import Server

_FORMS = 'write {"prompt": "..."}, {"messages": [...]}, {"text": "..."} or {"input_ids": [...]}'

_TOPICS = (
    "how vaccines train the immune system",
    "why central banks change interest rates",
    "the spread of the printing press in Europe",
    "how a heat pump warms a house in winter",
    "what happens when a browser loads a page",
    "how sourdough bread rises",
    "why coral reefs bleach",
    "how container shipping changed world trade",
    "the trade-offs of renting or buying a home",
    "how satellites tell a phone where it is",
    "training for a first marathon",
    "how a power grid balances supply and demand",
    "the place of improvisation in jazz",
    "why antibiotics stop working",
    "how cities deal with traffic congestion",
    "what sleep does for memory",
)
_WRITING = (
    "Explain {} to a curious teenager, in about 600 words, with two everyday comparisons.",
    "I teach an evening class. Plan a 90-minute lesson on {}, with timings and exercises.",
    "Write a magazine feature of 700 words on {}. Open with a scene.",
    "List ten common misconceptions about {}, and correct each in a paragraph.",
    "My manager wants a two-page briefing on {}. Draft it, with a summary at the top.",
    "Write a long podcast dialogue in which a sceptical host asks an expert about {}.",
    "Make a twelve-question quiz on {} as JSON, with choices, the answer and an explanation.",
    "Write a short story of 800 words whose plot turns on {}.",
    "Write a detailed FAQ on {}, first in English and then in Spanish.",
    "Give me a six-week reading and study plan on {}, as a Markdown table with notes.",
)
_PROGRAMS = (
    "a least-recently-used cache with expiry",
    "a token-bucket rate limiter",
    "a parser for CSV files with quoted fields",
    "a command that finds duplicate files in a folder",
    "shortest paths in a weighted graph",
    "a job queue that retries with backoff",
    "a function that merges overlapping calendar bookings",
    "an evaluator for arithmetic expressions",
    "a prefix tree for search suggestions",
    "a small REST service for a to-do list",
)
_CODING = (
    "Implement {} in {}. Include error handling and unit tests.",
    "I am new to this. Walk me through building {} in {}, one step at a time.",
    "Show two designs for {} in {}, with full code, and compare them.",
    "Write a naive version of {} in {}, review it as a senior colleague would, then rewrite it.",
)
_LANGUAGES = ("Python", "TypeScript", "Go", "Rust", "Java", "C++")
_SUMS = (
    "I borrow {0},000 dollars at {1}% a year and repay it monthly over {2} years. Work out the "
    "payment step by step, then tabulate the first twelve months.",
    "A tank holds {0}00 litres. One pipe fills it in {1} hours, and a leak drains it in {2}0. "
    "Find when it is full by two methods, showing all work, then set and solve a harder variant.",
    "A shop sells {0} items a day at a margin of {2} dollars. Each dollar of discount adds {1} "
    "sales. Derive the best discount step by step, check it with a table, and discuss the model.",
    "A bag has {0} red, {1} blue and {2} green marbles, and I draw three. Compute the chance of "
    "every mix of colours, explaining each, and check that they sum to one.",
)


def read_prompts(path: Path) -> list[Json]:
    """Read prompts as `messages`, `text` or `input_ids`, shuffled with a fixed seed."""
    prompts = []
    for place, entry in _entries(path, _read_text(path)):
        if (prompt := _as_prompt(entry)) is None:
            raise refusal("this entry contains no prompt", _FORMS, place=place)
        prompts.append(prompt)
    if not prompts:
        raise refusal("the file has no prompts", "put one on each line", place=str(path))
    random.Random(0).shuffle(prompts)  # files are often sorted, and a small batch takes only a few
    return prompts


def question(text: str) -> Json:
    return {"messages": [{"role": "user", "content": text}]}


def as_inputs(prompts: Sequence[Json], server: Server, notes: list[str]) -> list[Json]:
    """Convert prompts for the server, applying the model's chat template if possible."""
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
            f"the server gave no chat template for {untemplated} of the prompts (SGLang does from "
            '0.5.12), so they went as "User: ... Assistant:". That can shift acceptance; for exact '
            'input, give --prompts templated lines as {"text": "..."}'
        )
    return inputs


def builtin_prompts() -> list[str]:
    """Return 512 shuffled prompts: explanation, writing, code, arithmetic and structured output.

    Each asks for a long answer, because text generated past the end of an answer is unlike real
    traffic. All are different, because identical requests would share experts in an MoE model.
    """
    prompts = [task.format(topic) for task in _WRITING for topic in _TOPICS]
    prompts += [
        task.format(program, language)
        for task in _CODING
        for program in _PROGRAMS
        for language in _LANGUAGES
    ]
    prompts += [task.format(12 + n, 3 + n % 5, 4 + n % 9) for task in _SUMS for n in range(28)]
    random.Random(0).shuffle(prompts)
    return prompts


def _as_prompt(entry: object) -> Json | None:
    match entry:
        case {"input_ids": [_, *_] as ids} | ([_, *_] as ids):
            return (
                {"input_ids": ids}
                if all(type(token) is int and token >= 0 for token in ids)
                else None
            )
        case {"messages": [*turns]} if all(
            isinstance(turn, dict) and "role" in turn for turn in turns
        ):
            while turns and turns[-1]["role"] == "assistant":  # a logged chat has its answer
                turns.pop()
            return {"messages": turns} if turns else None
        case {"prompt": str() as text} | (str() as text) if text.strip():
            return question(text)
        case {"text": str() as text} if text.strip():
            return {"text": text}
    return None


def _transcript(messages: Sequence[Json]) -> str:
    turns = [
        f"{str(turn['role']).capitalize()}: {_content_text(turn.get('content'))}"
        for turn in messages
    ]
    return "\n\n".join([*turns, "Assistant:"])


def _content_text(content: object) -> str:
    if isinstance(content, list):  # OpenAI's list of parts
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return str(content or "")


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise refusal(
            f"cannot read the prompts: {error.strerror}", "check the path", place=str(path)
        ) from None
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode("utf-16" if is_utf16 else "utf-8-sig")):
            return text
    raise refusal("the prompts are not UTF-8 text", "save the file as UTF-8", place=str(path))


def _entries(path: Path, text: str) -> Iterator[tuple[str, object]]:
    """Yield (location, entry) for the items of a JSON array, JSON lines or plain lines."""
    whole = None
    with suppress(ValueError):
        whole = json.loads(text)
    if isinstance(whole, list) and not _as_prompt(whole):
        yield from ((f"{path}, item {number}", item) for number, item in enumerate(whole, 1))
        return
    is_json = path.suffix in (".json", ".jsonl") or re.match(r'\s*(\{\s*"|\[\s*\d+\s*,)', text)
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line.strip():
            try:
                yield f"{path}:{number}", json.loads(line) if is_json else line.strip()
            except ValueError:
                raise refusal("this line is not JSON", _FORMS, place=f"{path}:{number}") from None
