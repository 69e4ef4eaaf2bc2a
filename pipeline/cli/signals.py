"""Makes SIGTERM and SIGHUP end a command as Ctrl-C does."""

import signal
from contextlib import suppress
from types import FrameType

TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


def install_termination_handlers() -> None:
    for signal_number in TERMINATION_SIGNALS:
        if signal.getsignal(signal_number) is not signal.SIG_IGN:  # nohup ignores SIGHUP.
            signal.signal(signal_number, _interrupt_command)


def _interrupt_command(_signal_number: int, _frame: FrameType | None) -> None:
    # `timeout` and a closing terminal signal twice, which would interrupt the cleanup. Unlike
    # SIG_IGN, a handler is not inherited by a program that starts meanwhile.
    for signal_number in TERMINATION_SIGNALS:
        signal.signal(signal_number, lambda *_: None)
    _terminate_descendants()
    raise KeyboardInterrupt


def _terminate_descendants() -> None:
    """Ctrl-C reaches the whole process group, but `kill PID` reaches only this process."""
    import psutil

    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.terminate()
