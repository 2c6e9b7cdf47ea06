"""What one run of a load tool reported, in terms that all the tools share."""

from dataclasses import dataclass, field


@dataclass
class Reading:
    tool: str
    rps: float | None = None
    complete: int | None = None
    failed: int | None = None
    non_2xx: int | None = None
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
    complaints: list[str] = field(default_factory=list)

    @property
    def problems(self) -> list[str]:
        """Why the rate cannot be trusted. Every tool counts a fast error page as throughput."""
        problems = list(self.complaints)
        if self.rps is None:
            problems.append(f"{self.tool} ended without a summary" if self.complete != 0 else "no request completed")
        elif self.complete is None or self.failed is None:
            problems.append("the summary is cut short, so errors cannot be ruled out")
        if self.failed:
            problems.append(f"{self.failed} requests failed")
        if self.non_2xx:
            problems.append(f"{self.non_2xx} replies were not 2xx")
        return problems
