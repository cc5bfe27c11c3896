"""The error that the command line shows without a traceback."""


class UserError(Exception):
    """Something that the user must fix. The message names the cause."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code
