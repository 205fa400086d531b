"""What a model reads from each table. It is fixed before any row is seen."""

from dataclasses import dataclass

from plmx.formula.terms import Terms, Variable

MAX_COLUMNS = 5_000
# The column under which weights that were passed beside the data travel with it.
SAMPLE_WEIGHT = "(sample_weight)"


@dataclass(frozen=True)
class Plan:
    """A model's variables, each listed once. Everything else refers to them by position.

    The response is variable 0. `numeric` are the variables that may not be factors, and
    `max_columns` limits the linear part, counting every level of every factor. `max_rows` is for
    a model that keeps its rows.
    """

    terms: Terms
    variables: tuple[Variable, ...]
    linear: tuple[tuple[int, ...], ...]
    smooths: tuple[tuple[int, ...], ...]
    offsets: tuple[int, ...]
    numeric: frozenset[int]
    weights: str | None
    cluster: str | None
    drop_missing: bool
    max_columns: int = MAX_COLUMNS
    max_rows: int | None = None

    @classmethod
    def of(
        cls,
        terms: Terms,
        weights: str | None = None,
        cluster: str | None = None,
        drop_missing: bool = True,
    ) -> "Plan":
        assert terms.response is not None
        variables = [terms.response]
        slots: dict[Variable, int] = {}

        def place(group: tuple[Variable, ...]) -> tuple[int, ...]:
            for variable in group:
                if variable not in slots:
                    slots[variable] = len(variables)
                    variables.append(variable)
            return tuple(slots[variable] for variable in group)

        linear = tuple(place(term.variables) for term in terms.linear)
        smooths = tuple(place(smooth.variables) for smooth in terms.smooths)
        offsets = place(terms.offsets)
        numeric = frozenset([0, *offsets, *(slot for smooth in smooths for slot in smooth)])
        return cls(
            terms,
            tuple(variables),
            linear,
            smooths,
            offsets,
            numeric,
            weights,
            cluster,
            drop_missing,
        )

    def labels(self, slots: tuple[int, ...]) -> list[str]:
        return [self.variables[slot].label for slot in slots]
