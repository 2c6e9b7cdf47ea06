"""What a line that is not TOML most likely needs."""

import re

from lab.plan.model import Plan

_SWITCHES = {"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}
_QUOTES = 'text and ranges need quotes: vms = "1-12"'


def _for_value(key: str, value: str) -> str:
    name = key.rpartition(".")[2].replace("-", "_")
    kind = repr(field.annotation) if (field := Plan.model_fields.get(name)) else ""
    is_number = not re.search("tuple|str", kind) and bool(re.search("int|float", kind))
    words = re.findall(r"[^\s,\[\]]+", value.lower())
    if not value or value.lower() in ("none", "null", "nil"):
        return "give it a value, or remove the line to leave it unset"
    if words and all(word in _SWITCHES for word in words) and not re.search("tuple|str", kind):
        spelt = ", ".join(_SWITCHES[word] for word in words)
        return f"a switch is written true or false, in lower case: {key} = {spelt if len(words) == 1 else f'[{spelt}]'}"
    if "\\" in value and value.startswith('"'):
        return "put a path with backslashes in single quotes"
    if re.search(r"\s(//|;)|;$", value):
        return "a comment starts with #, and a line needs no semicolon"
    if value.count("[") != value.count("]") or value.count('"') % 2:
        return "close the bracket or the quote"
    if is_number:
        return "write the number alone: no unit, leading zero or thousands mark, and a point before any decimals"
    if '"' in value or "'" in value:
        return 'a list has brackets, and commas between its items: ksm = ["off", "merged"]'
    return f'text and ranges need quotes: {key} = "{value.strip("[]")}"' if len(value) < 60 else _QUOTES


def advice(text: str, error: str) -> str:
    """`error` is tomllib's, which names the line."""
    lines = text.rstrip().split("\n")
    place = re.search(r"\(at line (\d+),", error)
    line = lines[min(int(place[1]), len(lines)) - 1 if place else -1].strip(" \t")[:500]
    if re.search("Cannot (overwrite|declare|redefine|mutate)|Duplicate", error):
        return "give each key and each [table] once: change the earlier line instead"
    if "integer string conversion" in error:
        return "a number has too many digits: shorten it"
    if re.search("Unclosed|Unterminated", error) and not re.match(r"[\w.-]+\s*=", line):
        return "close the bracket or the quote, and put commas between a list's items"
    if re.search("[\u2018\u2019\u201c\u201d\u201e]", line):
        return 'use straight quotes ("), not the curly ones of a word processor'
    if re.search("[\u00a0\u2000-\u200d\u202f\ufeff]", re.sub(r'"[^"]*"', "", line)):
        return "that line has a no-break or invisible space, as text from a web page does: type its spaces again"
    if line.startswith("```"):
        return "remove the ``` lines, which came with the text from a page"
    if line.startswith(("//", ";")):
        return "a comment starts with #"
    if match := re.fullmatch(r"([\w.-]+)\s*=\s*(.*?)(?:\s*#[^\"']*)?", line):
        if "Unclosed array" in error and place and not match[2].startswith("["):
            return "close the bracket of the list above that line"
        return _for_value(match[1], match[2])
    if re.fullmatch(r"(?i)(true|false),?", line):
        return "a switch is written true or false, in lower case"
    return "write each setting as KEY = VALUE, a table as [NAME], and a comment after #"
