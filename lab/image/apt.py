"""The host's apt sources and download settings, in the form in which mmdebstrap takes them."""

import re
from pathlib import Path
from typing import NamedTuple

from lab import process

# These settings say what apt fetches and how it stores it, which is for mmdebstrap to decide. The rest of Acquire is
# followed, since it says how to reach the archive and whether to trust it.
_NOT_FOLLOWED = re.compile(
    r"Acquire::(IndexTargets|CompressionTypes|GzipIndexes|Languages|Changelogs|Snapshots|cdrom)\b", re.IGNORECASE
)
_ONE_LINE = re.compile(r"\s*deb\s+(\[[^]]*\]\s*)?(\S+)")
_REPLACED_FIELD = re.compile(r"^(Types|Suites|Components|Architectures\S*)\s*:.*\n([ \t].*\n)*", re.I | re.M)


class Source(NamedTuple):
    """One suite of Debian's that the host has an index of."""

    codename: str
    suite: str
    is_main_archive: bool
    file: Path
    # Counted from 1: a line of a .list file, or a stanza of a .sources file.
    position: int


def _host_sources() -> list[Source]:
    if not process.which("apt-get"):
        return []
    fields = "$(ORIGIN)|$(LABEL)|$(CODENAME)|$(RELEASE)|$(SOURCESENTRY)"
    listing = process.run(["apt-get", "indextargets", "--format", fields, "Created-By: Packages", "Component: main"])
    sources = []
    for line in dict.fromkeys(listing.splitlines()):
        origin, label, codename, suite, entry = line.split("|", 4)
        file, _, position = entry.rpartition(":")
        if origin == "Debian":
            # The security archive has another label, and the updates and backports have a suffix to their codename.
            is_main_archive = label == "Debian" and "-" not in codename
            sources.append(Source(codename, suite, is_main_archive, Path(file), int(position)))
    return sources


def follows_sid() -> bool:
    """os-release cannot tell sid from testing: on both it names the next release."""
    return {source.codename for source in _host_sources() if source.is_main_archive} == {"sid"}


def _entry(source: Source, suite: str) -> str:
    """The host's own entry, with its options such as signed-by, narrowed to the main component of one suite."""
    lines = source.file.read_text().splitlines()
    if source.file.suffix != ".sources":
        entry = _ONE_LINE.match(lines[source.position - 1])
        assert entry, "apt has just read this line as a source"
        return f"deb {entry[1] or ''}{entry[2]} {suite} main\n"
    text = "\n".join(line for line in lines if not line.startswith("#"))
    stanza = re.split(r"\n{2,}", text.strip("\n"))[source.position - 1]
    return f"Types: deb\nSuites: {suite}\nComponents: main\n" + _REPLACED_FIELD.sub("", f"{stanza}\n")


def write_sources(release: str, folder: Path) -> list[Path]:
    """Files with the host's sources for that release, or else its main archive's. Empty without a Debian source."""
    sources = _host_sources()
    wanted = (release, f"{release}-updates", f"{release}-security")
    chosen = [(source, source.suite) for source in sources if source.codename in wanted or source.suite == release]
    if not any(source.is_main_archive for source, _ in chosen):
        chosen = [(source, release) for source in sources if source.is_main_archive][:1]
    files = []
    for number, (source, suite) in enumerate(chosen):
        suffix = ".sources" if source.file.suffix == ".sources" else ".list"
        files.append(_write_private(folder / f"host{number}{suffix}", _entry(source, suite)))
    return files


def _write_private(file: Path, text: str) -> Path:
    """Only root may read the file, because the address of a source or a proxy may hold a password."""
    file.touch(mode=0o600)
    file.write_text(text)
    return file


def write_settings(folder: Path) -> Path:
    """A file with the host's proxies, validity checks and logins. mmdebstrap reads none of the host's own."""
    lines = []
    if process.which("apt-config"):
        dump = process.run(["apt-config", "dump", "--no-empty", "Acquire", "APT::Key"])
        lines = [line for line in dump.splitlines() if not _NOT_FOLLOWED.match(line)]
        logins = process.run(
            ["apt-config", "shell", "netrc", "Dir::Etc::netrc/f", "netrcparts", "Dir::Etc::netrcparts/d"]
        )
        lines += [f'Dir::Etc::{name} "{path}";' for name, path in re.findall(r"(\w+)='(.*)'", logins)]
    return _write_private(folder / "apt.conf", "".join(f"{line}\n" for line in lines))
