"""The error of a file that the caller can settle with an argument."""


class Unsettled(ValueError):
    """`remedy` names arguments in backquotes, as in "pass `input_size`". A command shows its flags."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}: {self.remedy}"
