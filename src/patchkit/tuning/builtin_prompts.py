"""The default traffic: a mix of explanation, writing, code, arithmetic and structured output.

Each asks for a long answer, since text past an answer's end is unlike real traffic. They all
differ, since equal requests would share their experts in a mixture-of-experts model.
"""

import random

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


def builtin_prompts() -> list[str]:
    """512 prompts, always in the same mixed order."""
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
