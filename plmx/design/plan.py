"""What a model reads from each table. It is fixed before any row is seen."""

from dataclasses import dataclass

from plmx.formula.terms import Terms, Variable

MAX_COLUMNS = 5_000


@dataclass(frozen=True, slots=True)
class Domain:
    """The values that a response may take, and the sentence that says so.

    With `of_trials` it is a share, and may be written as cbind(successes, failures).
    """

    least: float
    most: float
    rule: str
    of_trials: bool = False


@dataclass(frozen=True)
class Plan:
    """A model's variables, each listed once. Everything else refers to them by position.

    The response is variable 0. `numeric` are the variables that may not be factors, and
    `max_columns` limits the linear part, counting every level of every factor. `max_rows` is for
    a model that keeps its rows, and `max_products` for one that sums the products of its columns.
    `bys` has each smooth's `by` variable, or None. Interactions measure each variable from its
    entry in `origins`, if there are any.
    """

    terms: Terms
    variables: tuple[Variable, ...]
    linear: tuple[tuple[int, ...], ...]
    smooths: tuple[tuple[int, ...], ...]
    bys: tuple[int | None, ...]
    offsets: tuple[int, ...]
    numeric: frozenset[int]
    weights: str | None
    cluster: str | None
    drop_missing: bool
    max_columns: int = MAX_COLUMNS
    max_rows: int | None = None
    max_products: int | None = None
    domain: Domain | None = None
    origins: tuple[float, ...] = ()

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
        bys = tuple(None if own.by is None else place((own.by,))[0] for own in terms.smooths)
        offsets = place(terms.offsets)
        curves = [own.variables for own in terms.smooths if not own.is_random]
        numeric = frozenset([0, *offsets, *(slot for own in curves for slot in place(own))])
        return cls(
            terms,
            tuple(variables),
            linear,
            smooths,
            bys,
            offsets,
            numeric,
            weights,
            cluster,
            drop_missing,
        )

    def columns(
        self, first_slot: int = 0, weighted: bool = True, clustered: bool = True
    ) -> tuple[str, ...]:
        """The columns of the variables from `first_slot` on, and of the weights and clusters."""
        names = [name for variable in self.variables[first_slot:] for name in variable.columns]
        extras = self.weights if weighted else None, self.cluster if clustered else None
        return tuple(dict.fromkeys([*names, *(name for name in extras if name is not None)]))

    def plain_columns(self) -> tuple[str, ...] | None:
        """The columns to read, if the model uses each as it is and reads nothing else."""
        plain = all(own.is_column and not own.is_factor for own in self.variables)
        if not plain or (self.weights, self.cluster, self.max_rows, self.domain) != (None,) * 4:
            return None
        return tuple(dict.fromkeys(own.columns[0] for own in self.variables))

    def random_only(self) -> set[int]:
        """The variables that nothing but random effects use, so that any level can be predicted."""
        random: set[int] = set()
        others = {0, *self.bys, *(slot for term in self.linear for slot in term)}
        for smooth, slots in zip(self.terms.smooths, self.smooths, strict=True):
            random.update(slots if smooth.is_random else ())
        return random - others

    def labels(self, slots: tuple[int, ...]) -> list[str]:
        return [self.variables[slot].label for slot in slots]
