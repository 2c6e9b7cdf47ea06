from lab.importer.headings import settled_by
from lab.importer.row import Labels
from lab.importer.rows import import_files
from lab.results.run import Run

OFF = {"vms": 4, "ksm": "off"}
MERGED = {"vms": 4, "ksm": "merged"}


def imported(tmp_path, data, *, append=False, notes=None, columns=(), **labels):
    path = tmp_path / "mine.csv"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())

    def note(text):
        # The temporary folder differs between runs of a test, so it stays out of snapshots.
        if notes is not None:
            notes.append(text.replace(str(path), path.name))

    import_files(
        [path], tmp_path / "imported", Labels(**labels, columns=settled_by(list(columns))), append=append, note=note
    )
    return Run.open(tmp_path / "imported")


def seen(run, *keys):
    return [tuple(getattr(row, key) for key in keys) for row in run]
