"""What a race measured, the leads that follow from it, and the file that keeps it."""

import json
import math
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

FORMAT = 1
TITLES = {
    "openmpi": "Open MPI",
    "ucx": "UCX",
    "mpich": "MPICH",
    "intel": "Intel MPI",
    "weft": "Weft",
}


@dataclass(frozen=True)
class Suite:
    name: str
    ranks: int
    rounds: int
    cpu: str
    cores: int
    kernel: str
    # Of each contender, in the order of the table's columns.
    versions: dict[str, str]
    # Microseconds by row, contender and round. None where the job failed.
    times: dict[str, dict[str, list[float | None]]]

    def samples(self, row: str, contender: str) -> list[float]:
        return [math.inf if time is None else time for time in self.times[row][contender]]

    def median(self, row: str, contender: str) -> float:
        return statistics.median(self.samples(row, contender))

    def peers(self) -> list[str]:
        return [name for name in self.versions if name != "weft"]

    def has_leads(self) -> bool:
        return "weft" in self.versions and bool(self.peers())

    def lead(self, row: str) -> float:
        """The median of a peer's time over Weft's in the same round, for the peer with the least.

        It is 0 if Weft failed in any round.
        """
        for peer in self.peers():
            if self.median(row, peer) == math.inf:
                raise ValueError(f"{self.name}: {peer} did not finish {row}")
        ours = self.samples(row, "weft")
        if math.inf in ours:
            return 0
        return min(
            statistics.median(theirs / our for theirs, our in zip(self.samples(row, peer), ours))
            for peer in self.peers()
        )

    def mean_lead(self) -> float:
        """Geometric. Among several, a lead counts as 2 at most, so one row cannot carry a suite."""
        cap = 2 if len(self.times) > 1 else math.inf
        product = math.prod(min(self.lead(row), cap) for row in self.times)
        return math.pow(product, 1 / len(self.times))


def save(path: Path, suites: list[Suite]) -> None:
    content = {"format": FORMAT, "suites": [asdict(suite) for suite in suites]}
    path.write_text(json.dumps(content, indent=1) + "\n")


def load(path: Path) -> list[Suite]:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise ValueError(f"its format is {content['format']}, and this program reads {FORMAT}")
        suites = [Suite(**suite) for suite in content["suites"]]
        for suite in suites:
            medians = [suite.median(row, name) for row in suite.times for name in suite.versions]
            if not medians or min(medians) <= 0 or not suite.versions.keys() <= TITLES.keys():
                raise ValueError(f"suite {suite.name} lacks times, or names an unknown library")
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not from `race.py --save`: {error}") from error
    return suites
