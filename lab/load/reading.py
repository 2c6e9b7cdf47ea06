"""What one run of a load tool reported, in terms that all the tools share."""

from collections import Counter
from dataclasses import dataclass, field

# Errors up to this share of the requests cannot move a rate by more than that, far below any verdict's margin.
TOLERATED_SHARE = 1e-4


@dataclass
class Reading:
    tool: str
    rps: float | None = None
    complete: int | None = None
    failed: int | None = None
    non_2xx: int | None = None
    # Only where the tool does not count them as failed.
    wrong_length: int = 0
    # As reported: siege gives a measured mean, and the number that was asked for is then in `clients`.
    concurrency: int | float | None = None
    clients: int | None = None
    seconds: float | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p99_ms: float | None = None
    keep_alive: bool | None = None
    # The numbers found in the output, by the parser's names.
    fields: dict[str, float] = field(default_factory=dict)
    # How many requests took each time, in milliseconds. Only where the job asked for them and the tool has them.
    samples: Counter[float] = field(default_factory=Counter)
    complaints: list[str] = field(default_factory=list)

    @property
    def errors(self) -> int:
        """Requests that failed, or whose reply was wrong. One request may be counted under two headings."""
        return (self.failed or 0) + (self.non_2xx or 0) + self.wrong_length

    @property
    def faults(self) -> list[str]:
        """Why the rate cannot be trusted, however few the errors."""
        faults = list(self.complaints)
        if self.rps is None:
            faults.append(f"{self.tool} ended without a summary" if self.complete != 0 else "no request completed")
        elif self.complete is None or self.failed is None:
            faults.append("the summary is cut short, so errors cannot be ruled out")
        return faults

    @property
    def error_counts(self) -> list[str]:
        counts = {
            "requests failed": self.failed,
            "replies were not 2xx": self.non_2xx,
            "replies had the wrong length": self.wrong_length,
        }
        return [f"{count} {what}" for what, count in counts.items() if count]

    @property
    def problems(self) -> list[str]:
        """Everything against the run. Every tool counts a fast error page as throughput."""
        return [*self.faults, *self.error_counts]


def is_tolerable(errors: int, requests: int) -> bool:
    return errors <= TOLERATED_SHARE * requests
