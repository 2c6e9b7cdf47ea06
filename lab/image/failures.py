"""Why an installation failed, read from the log of apt, dnf4 or dnf5."""

import re

from lab import process
from lab.errors import LabError
from lab.image.recipe import Recipe

_MISSING = re.compile(r"(?:Unable to locate package|No match for argument:) (\S+)|Package '(\S+)' has no install")
_NO_SPACE = re.compile(r"No space left on device|more space (?:needed )?on the|don't have enough free space")
_OUT_OF_DATE = re.compile(r"Release file for \S+ is (?:expired|not valid yet)")
_SCRIPT = re.compile(
    r"Error in \S+ scriptlet(?::| in rpm package) (\S+)"
    r"|(?:installed|new) (\S+) package \S+(?: maintainer)? script subprocess"
)
_UNRESOLVED = re.compile(r"nothing provides|conflicting requests|unmet dependencies|Unable to satisfy dependencies")
# Only words of refusal: dnf speaks of the key in every log, when it imports it.
_BAD_SIGNATURE = re.compile(
    r"GPG check FAILED|is not signed|Signature verification failed|OpenPGP check .* failed|NO_PUBKEY|BADSIG|Missing key"
)
_KEY_UNREADABLE = re.compile(r"(?:Curl error|Status code|Failed to download).*RPM-GPG-KEY")


def _cause(recipe: Recipe, log: str) -> tuple[str, str]:
    name = f"{recipe.guest.title()} {recipe.release}"
    if _NO_SPACE.search(log):
        return f"the disk filled up while installing {name}", "free some space, or point KSMLAB_CACHE at a larger disk"
    if _OUT_OF_DATE.search(log):
        return (
            f"the mirror's index of {name} has expired, or this host's clock is wrong",
            "check the clock, or use another mirror; for a snapshot, set Acquire::Check-Valid-Until in the host's apt",
        )
    if _UNRESOLVED.search(log):
        return (
            f"the packages asked of {name} conflict, or need one that the mirror lacks",
            f"correct the package list of workload {recipe.workload}, or use another mirror or release",
        )
    if scripts := _SCRIPT.findall(log):
        return f"a script of {name}'s package {''.join(scripts[-1])} failed", "try another release"
    if _KEY_UNREADABLE.search(log):
        return f"the signing key of {name} could not be fetched", "name a copy of it with the plan key gpg_key"
    if _BAD_SIGNATURE.search(log):
        return (
            f"a signature of {name} could not be checked or does not match",
            "use another mirror, or name the right public key with the plan key gpg_key",
        )
    return (
        f"{name} could not be fetched or installed",
        "check the network and the free disk space, or set the plan key mirror",
    )


def explain(recipe: Recipe, log: str) -> LabError:
    if missing := _MISSING.search(log):
        problem = f"{recipe.guest.title()} {recipe.release} has no package '{missing[1] or missing[2]}'"
        fix = f"correct the package list of workload {recipe.workload}"
    else:
        problem, fix = _cause(recipe, log)
        fix += "" if recipe.guest == "debian" else "; or run with --guest debian"
    return LabError(f"{problem}\n{process.tail(log)}", fix)
