"""The results of `map` and `search`."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas


@dataclasses.dataclass(frozen=True, repr=False)
class Table:
    """A row for each task, with its parameters, what it has returned, and the `sweep_` columns that say how it ran."""

    rows: list[dict[str, Any]]
    name: str
    """The Sweep's name, for commands such as `sweepgrid report`."""
    errors: dict[int, Exception] = dataclasses.field(default_factory=dict)
    """The exception of each failed task, by the index of its row."""
    best: dict[str, Any] | None = None
    """Of a search, the values and the score of its best trial."""

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0]) if self.rows else []

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def __getitem__(self, column: str) -> list[Any]:
        return [row[column] for row in self.rows]

    def __repr__(self) -> str:
        own = ", ".join(name for name in self.columns if not name.startswith("sweep_"))
        return f"<sweepgrid.Table {self.name}: {len(self)} rows of {own}>"

    def to_pandas(self) -> "pandas.DataFrame":
        """A data frame in which no value has changed: text stays text, and whole numbers stay whole beside a gap."""
        import pandas

        def series(values: list[Any]) -> Any:
            kinds = {type(it) for it in values if it is not None}
            has_gap = any(it is None for it in values)
            widest = max((abs(it) for it in values if type(it) is int), default=0)
            if kinds == {bool}:
                return pandas.Series(values, dtype="boolean" if has_gap else bool)
            if kinds == {int} and widest < 2**63:
                return pandas.Series(values, dtype="Int64" if has_gap else "int64")
            if kinds in ({float}, {int, float}) and widest <= 2**53:
                return pandas.Series(values, dtype=float)
            return pandas.Series(values, dtype=None if kinds == {str} else object)

        return pandas.DataFrame({name: series(self[name]) for name in self.columns})
