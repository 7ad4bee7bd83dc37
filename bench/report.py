"""The rows of the table that the benchmarks print."""

from dataclasses import dataclass

from bench.measure import Cost

HEADER = "| Work | Tidemark | Peer | Ratio | Target | Met |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peer: str
    result: str
    target: str
    met: bool

    def __str__(self) -> str:
        cells = (self.work, self.ours, self.peer, self.result, self.target)
        return f"| {' | '.join(cells)} | {'yes' if self.met else 'NO'} |"


def speed_row(work: str, rows: int, costs: tuple[Cost, Cost], target: float) -> Row:
    ours, peer = (f"{rows / cost.seconds:,.0f} rows/s" for cost in costs)
    ratio = costs[1].seconds / costs[0].seconds
    return Row(work, ours, peer, f"{ratio:.2f}x", f"{target}x or more", ratio >= target)


def memory_row(work: str, cost: Cost, target_mb: int = 32) -> Row:
    peak = f"{cost.peak_rss_mb:.1f} MB"
    return Row(work, peak, "", "", f"{target_mb} MB or less", cost.peak_rss_mb <= target_mb)


def added_memory_row(work: str, costs: tuple[Cost, Cost], most_mb: int) -> Row:
    ours, peer = (f"{cost.peak_rss_mb:.1f} MB" for cost in costs)
    added = costs[0].peak_rss_mb - costs[1].peak_rss_mb
    return Row(work, ours, peer, f"{added:+.1f} MB", f"+{most_mb} MB or less", added <= most_mb)


def share_row(work: str, figures: tuple[float, float], unit: str, divisor: int) -> Row:
    """For a cost, which should be a small share of the peer's."""
    ours, peer = (f"{figure:,.1f} {unit}" for figure in figures)
    share = figures[0] / figures[1]
    return Row(work, ours, peer, f"{share:.2f}x", f"1/{divisor} or less", share <= 1 / divisor)
