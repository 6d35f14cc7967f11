"""The command in processes of its own, forked from one that has done the importing."""

import multiprocessing
import os
import sys
import time
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["movezoo.fitting.job", "movezoo.cli.app", "movezoo.cli.joining"])


class Command:
    """`movezoo` with these arguments. `before` is a line of Python that runs first."""

    def __init__(self, arguments, log, before="", **environment):
        self.log = Path(log).absolute()
        self.log.touch()
        given = arguments.split(), self.log, before, environment
        self.process = _FORKS.Process(target=_run, args=given, daemon=True)
        self.process.start()

    def wait_until(self, said):
        while said not in self.log.read_text():
            assert self.process.is_alive(), self.log.read_text()
            time.sleep(0.05)

    def ending(self):
        """Its status and last line. The time limit is there so that a hang fails."""
        self.process.join(600)
        self.process.kill()
        said = self.log.read_text()
        assert "Traceback" not in said and "@ " not in said, said
        return self.process.exitcode, said.splitlines()[-1]


def _run(arguments, log, before, environment):
    from movezoo.cli.app import main

    with log.open("a") as file:
        os.dup2(file.fileno(), 2)
    os.environ.update(environment)
    sys.argv = ["movezoo", *arguments]
    exec(before, {})
    main()
