"""A tool's output as it was before a terminal, a mail or a page dressed it up."""

import html
import re

COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_NEXT_CELL = re.compile(r"</t[hd]>\s{0,200}<t[hd]\b[^<>]{0,400}+>\s{0,200}", re.IGNORECASE)
_ROW_END = re.compile(r"</t[hd]>\s{0,200}(?:</tr>|(?=<tr\b))", re.IGNORECASE)
_PADDING = re.compile(r"(?<!\s)\s++(?=</t[hd]>)", re.IGNORECASE)
_THOUSANDS = re.compile(r"^[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")


def _from_table(line: str) -> str:
    """`| Label | 5 |` becomes `Label: 5 |`. The last bar shows that the number was not cut short."""
    label, *values = (cell.strip(" *_") for cell in line.split("|"))
    if not values or not values[0]:
        return line
    if not label[:1].isalpha():
        return " ".join([label, *values])
    # Only a time can have three decimals.
    if "time" not in label.lower():
        values[0] = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), values[0])
    return f"{label.rstrip(': ')}: {' | '.join(values)}".rstrip()


def plain(text: str) -> str:
    """Without colours, mark-up, quoting and runs of spaces."""
    if re.search(r"</t[hd]>", text, re.IGNORECASE):
        text = _ROW_END.sub(" |\n", _NEXT_CELL.sub(" | ", _PADDING.sub("", text)))
    text = re.sub(r"<(https?://[^<>\s]{1,2000})>", r"\1", text)
    text = re.sub(rf"{COLOUR.pattern}|</?[A-Za-z][^<>\n]{{0,200}}>", " ", text)
    text = html.unescape(re.sub(r"&#\w{9,}", " ", text))
    text = re.sub(r"\\(?=[][#*_()/-])|[\ufeff\u200b`]|\*\*", "", text)
    lines = (" ".join(line.split()).lstrip(">|*#/ ") for line in text.splitlines())
    return "\n".join(_from_table(line) if "|" in line else line for line in lines if line)
