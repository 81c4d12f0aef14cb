"""The exception type for errors that users can fix."""


class WeldsightError(Exception):
    """Invalid input or configuration.

    The message names the file or parameter, its value and the remedy. Commands print it without a
    traceback.
    """
