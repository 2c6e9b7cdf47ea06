"""What a study's result says."""

import json

from lab.report.as_json import documents
from lab.report.kinds import result_of
from lab.report.study import Study
from lab.results.run import Run


def answer(study):
    return result_of(study).answer()


def summary(study):
    return result_of(study).summary()


def method(study):
    return result_of(study).method


def settings_files(study):
    return result_of(study).settings_files


def reported(*folders):
    """The JSON of `report`."""
    return json.loads(json.dumps(documents([Study.of(Run.open(folder)) for folder in folders])))
