"""Replays the Berkeley Function Calling Leaderboard's reference calls through the real loop.

It measures Sayso's plumbing, not a model: the scripted model makes the reference calls.
"""

import argparse
import asyncio
import json
from collections import Counter, defaultdict
from pathlib import Path

import jsonschema

from benchmarks import common
from tests.doubles.model import call, say, together
from tests.world import MEMBER, Person
from tools import Result, from_schema
from tools.plugins.names import safe_names

SETS = [
    "simple_python",
    "simple_java",
    "simple_javascript",
    "multiple",
    "parallel",
    "parallel_multiple",
]
TYPES = {
    "dict": "object",
    "hashmap": "object",
    "tuple": "array",
    "arraylist": "array",
    "float": "number",
}
TYPES |= {"double": "number", "long": "integer", "char": "string", "any": None, "": None}


def converted(schema):
    """BFCL writes its own names for types."""
    schema = {key: value for key, value in schema.items() if key != "optional"}
    if kind := TYPES.get(given := schema.pop("type", "").lower(), given):
        schema["type"] = kind
    if "properties" in schema:
        schema["properties"] = {
            name: converted(inner) for name, inner in schema["properties"].items()
        }
    return schema | ({"items": converted(schema["items"])} if "items" in schema else {})


def chosen(answers):
    """Each argument lists the values that count as right, with "" for leaving it out."""
    if isinstance(answers, list):
        return list(map(chosen, answers))
    if not isinstance(answers, dict):
        return answers
    given = {
        k: [v for v in values if v != ""] if isinstance(values, list) else [values]
        for k, values in answers.items()
    }
    return {name: chosen(values[0]) for name, values in given.items() if values}


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines() if line]


async def replay(person, plugin, case, answer):
    """For each reference call: "unchanged", or why not."""
    received, schemas = [], {f["name"]: converted(f["parameters"]) for f in case["function"]}
    names = dict(zip(schemas, safe_names("", list(schemas)), strict=True))

    def recorder(name):
        async def run(context, arguments):
            received.append(json.dumps([name, arguments]))
            return Result("Done.")

        return run

    plugin.offer(
        [
            from_schema(
                names[f["name"]],
                f["description"],
                schemas[f["name"]],
                recorder(f["name"]),
                read_only=True,
            )
            for f in case["function"]
        ]
    )
    calls = [
        (name, chosen(arguments))
        for one in answer["ground_truth"]
        for name, arguments in one.items()
    ]
    person.world.model.script(
        together(*(call(names.get(name, name), raw=json.dumps(a)) for name, a in calls)),
        say("Done."),
    )
    await person.says("/new")
    await person.says("Go")
    for name, arguments in calls:
        valid = name in schemas and not (
            fault := next(
                jsonschema.Draft202012Validator(schemas[name]).iter_errors(arguments), None
            )
        )
        if (sent := json.dumps([name, arguments])) in received:
            received.remove(sent)
            yield "unchanged"
        elif valid:
            yield "VALID, BUT DID NOT ARRIVE"
        elif name not in schemas:
            yield "refused: the reference names no listed function"
        else:
            without_nulls = json.dumps(
                [name, {k: v for k, v in arguments.items() if v is not None}]
            )
            yield (
                "a null that its schema forbids was left out"
                if without_nulls in received
                else f"refused: the reference breaks its schema's `{fault.validator}`"
            )


async def main(folder, api):
    data, outcomes, schemas = folder / "bfcl_eval" / "data", defaultdict(Counter), 0
    async with common.world(SAYSO_MODEL_API=api) as world:
        plugin = await common.with_empty_plugin(world)
        for name in SETS:
            file = f"BFCL_v4_{name}.json"
            for case, answer in zip(
                lines(data / file), lines(data / "possible_answer" / file), strict=True
            ):
                schemas += len(case["function"])
                async for outcome in replay(Person(world, MEMBER, "A"), plugin, case, answer):
                    outcomes[outcome][case["id"]] += 1
        assert not world.model.refused, world.model.refused[0]
    print(
        f"{schemas} schemas, {sum(cases.total() for cases in outcomes.values())} calls, over {api}"
    )
    for outcome, cases in outcomes.items():
        print(f"{cases.total():>5} {outcome}", *([] if outcome == "unchanged" else cases))
    return "VALID, BUT DID NOT ARRIVE" in outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where pip installed bfcl-eval")
    parser.add_argument("--api", default="chat")
    options = parser.parse_args()
    raise SystemExit(asyncio.run(main(options.folder, options.api)))
