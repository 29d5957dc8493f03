"""The one error that this package's readers raise."""


class WireError(ValueError):
    """Bytes that break a format. `offset` counts from the start of what that layer was given."""

    def __init__(self, layer: str, problem: str, offset: int | None = None) -> None:
        where = "" if offset is None else f" at byte {offset}"
        super().__init__(f"{layer}{where}: {problem}")
        self.layer = layer
        self.problem = problem
        self.offset = offset
