"""Each dimension at ten times a usual size: time must grow in line, and memory stay bounded."""

from collections.abc import Callable, Iterator

from bench.measure import Cost, median
from bench.report import Row, memory_row
from bench.source import Source

# Ten times the work, and a fifth more for noise.
MOST_GROWTH = 12


def growth_row(work: str, large: Cost, small: Cost) -> Row:
    growth = large.seconds / small.seconds
    return Row(
        work,
        *(f"{large.seconds:.2f} s", f"{small.seconds:.2f} s", f"{growth:.1f}x"),
        f"{MOST_GROWTH}x or less",
        growth <= MOST_GROWTH,
    )


def growth_rows(
    work: str, size: int, drain: Callable[[int], Cost], memory_mb: int = 32
) -> Iterator[Row]:
    small, large = drain(size // 10), drain(size)
    yield growth_row(f"{work}, vs a tenth of that", large, small)
    yield memory_row("Peak RSS for it", large, memory_mb)


def drain(source: Source, rounds: int, rows: int, *statements: str) -> Cost:
    source.start_backlog()
    for statement in statements:
        source.sql.execute(statement)
    source.end_backlog(rows)
    return median([source.tidemark_to_file() for _ in range(rounds)])


def rows(source: Source, rounds: int) -> Iterator[Row]:
    source.start_backlog()
    source.insert(1_000_000)
    small = median([source.tidemark_to_file() for _ in range(rounds)])
    source.sql.execute("TRUNCATE orders")
    source.start_backlog()
    source.insert(10_000_000)
    large = source.tidemark_to_file()
    yield growth_row("One 10M-row transaction, vs a tenth of that", large, small)
    yield memory_row("Peak RSS for it", large)


def tables(source: Source, rounds: int) -> Iterator[Row]:
    def many(count: int) -> Cost:
        names = [f"t{number}" for number in range(count)]
        for name in names[len(source.tables) - 1 :]:
            source.sql.execute(f"CREATE TABLE {name} (id serial PRIMARY KEY, n int)")
            source.publish([name])
        inserts = (f"INSERT INTO {name} (n) SELECT generate_series(1, 100)" for name in names)
        return drain(source, rounds, 100 * count, *inserts)

    yield from growth_rows("2,000 tables of 100 rows", 2000, many, 64)


def columns(source: Source, rounds: int) -> Iterator[Row]:
    def wide(count: int) -> Cost:
        name = f"wide{count}"
        others = ", ".join(f"c{number} int DEFAULT {number}" for number in range(1, count))
        source.sql.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, {others})")
        source.publish([name])
        return drain(source, rounds, 20_000, f"INSERT INTO {name} SELECT generate_series(1, 20000)")

    yield from growth_rows("20,000 rows of 1,000 columns", 1000, wide)


def value(source: Source, rounds: int) -> Iterator[Row]:
    source.sql.execute("ALTER TABLE orders ALTER note SET STORAGE EXTERNAL")

    def large(size: int) -> Cost:
        return drain(
            source, rounds, 1, f"INSERT INTO orders (id, note) SELECT {size}, repeat('x', {size})"
        )

    yield from growth_rows("A 100 MB value", 100_000_000, large, 32 + 5 * 100)


def savepoints(source: Source, rounds: int) -> Iterator[Row]:
    def nested(count: int) -> Cost:
        block = f"""DO $$ BEGIN FOR g IN 1..{count} LOOP BEGIN
                      INSERT INTO orders (id) VALUES ({count} + g);
                      IF g % 10 = 0 THEN RAISE 'rolled back'; END IF;
                    EXCEPTION WHEN raise_exception THEN END; END LOOP; END $$"""
        return drain(source, rounds, count - count // 10, block)

    yield from growth_rows("100,000 savepoints", 100_000, nested)
