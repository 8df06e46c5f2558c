"""packaging/weir.schema.json says of weir.json what the parser and the manual say."""

import json
import re

import manual
import pytest
from conftest import READER, SOURCE

jsonschema = pytest.importorskip("jsonschema", reason="python3-jsonschema is not installed")
pytestmark = pytest.mark.any_user

SCHEMA = json.loads((SOURCE / "packaging/weir.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
OF_EACH_TYPE = [None, True, 7, "x y", [7.5], {"no key": 7}]


def resolve(schema):
    return SCHEMA["definitions"][schema["$ref"].split("/")[-1]] if "$ref" in schema else schema


def places(schema=SCHEMA, path=()):
    """Each key's path and schema. The entries of `secrets` and `mcp` are named NAME."""
    schema = resolve(schema)
    yield path, schema
    entry = schema.get("additionalProperties")
    inner = {"NAME": entry} if entry and "properties" in resolve(entry) else {}
    for key, member in schema.get("properties", inner).items():
        yield from places(member, (*path, key))


def settings_with(path, value):
    """The least that gives that key a meaning."""
    remote = path[-1] in ("url", "headers")
    settings = {
        "secrets": {"secrets": {"NAME": {"from": "command:token", "hosts": ["*.amazonaws.com"]}}},
        "mcp": {"mcp": {"NAME": {"url": "https://example.com"} if remote else {"command": ["x"]}}},
        "vm": {"isolation": "vm"},
    }.get(path[0], {})
    inner = settings
    for key in path[:-1]:
        inner = inner.setdefault(key, {})
    inner[path[-1]] = value
    return settings


def complaint(project, settings):
    """What the parser says against them. `weir log` opens none of the files that they name."""
    file = project.write("given.json", json.dumps(settings))
    said = project.host(READER, "log", "--config", file, check=False).stderr
    return said if re.search(r"given\.json:\d+:\d+: ", said) else ""


def test_it_has_exactly_the_parsers_keys(project):
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    for path, schema in places():
        if "properties" in schema:
            said = complaint(project, settings_with((*path, "q" * 20), 7))
            known = re.search("the keys here are (.*)", said)[1].split(", ")
            assert sorted(known) == sorted(schema["properties"]), path


def test_it_and_the_parser_agree_on_each_keys_values(project):
    for path, schema in list(places())[1:]:
        good = schema.get("examples", []) + schema.get("enum", [])
        for value in good + OF_EACH_TYPE:
            settings = settings_with(path, value)
            said, is_valid = complaint(project, settings), VALIDATOR.is_valid(settings)
            if value in good:
                assert is_valid and not said, settings
            elif value == "x y":  # only the parser knows the form of each string
                assert is_valid or said, settings
            else:
                assert is_valid == (not said), (settings, said)


def test_a_starter_and_the_cookbooks_settings_are_valid(repository):
    repository.host(READER, "init", "--agent", "claude")
    files = repository.root / "weir.json", SOURCE / "examples/cookbook/weir.json"
    for example in (json.loads(file.read_text()) for file in files):
        VALIDATOR.validate(example)
        assert not complaint(repository, example)


def test_the_manual_names_every_key():
    pages = manual.text("reference/settings") + manual.text("reference/mcp-servers")
    for path, schema in places():
        if path and "properties" not in schema:
            assert re.search(rf"[`.]{re.escape(path[-1])}[`.]", pages), path


def test_a_session_starts_with_the_schema_named(project):
    project.configure(**{"$schema": "/nowhere/weir.schema.json"})
    assert project.out("echo ran") == "ran"
