"""The kinds of experiment, each with its own answer, tables, pictures and JSON. Only `result_of` tells them apart."""

from lab.report.kinds.curve import Curve
from lab.report.kinds.density import Density
from lab.report.kinds.result import Result
from lab.report.study import Study


def result_of(study: Study) -> Result:
    info = study.run.info
    is_limited = "ram_limit" in info.grid or info.fixed.get("ram_limit")
    # An imported table may name a limit without saying which counts fitted in it.
    if is_limited and (study.has("fits") or not info.imported):
        return Density(study)
    return Curve(study)
