"""How a workflow tells its caller what is going on."""


class Observer:
    """Silent. Override what you want to hear."""

    def note(self, message: str) -> None:
        """Something that the user should read."""

    def progress(self, activity: str, share: float | None = None) -> None:
        """What is being done now, and how much of it is done."""


SILENT = Observer()
