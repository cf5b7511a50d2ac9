"""Saying where an error happened, without changing its type or traceback."""


def add_context(error: BaseException, context: str) -> None:
    """Add a line to `error`'s message, or a note where its class builds the message itself.

    >>> error = ValueError("bad pixel")
    >>> add_context(error, "in sample 3")
    >>> print(error)
    bad pixel
      in sample 3
    """
    line = f"\n  {context}"
    before = str(error)
    if isinstance(error, OSError) and error.strerror:
        error.strerror += f" ({context})"
    elif not error.args or (len(error.args) == 1 and error.args[0] is before):
        error.args = (before + line if before else context,)
    if str(error) == before:
        error.add_note(line[1:])
