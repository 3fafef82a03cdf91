"""The examples that the manual shows, and a reader who types them in."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import deque
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.servers import Server
from tests.warm import forks

ROOT = Path(__file__).parents[1]


def blocks(path):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", path.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def examples(page, language):
    return [text for kind, text in blocks(ROOT / "docs/reference" / page) if kind == language]


class Reader:
    """Runs a page's `sh` and `python` blocks in order, in a folder that has `examples`.

    Shell variables last from block to block. A block that starts with a comment such as
    `# job.yaml` is saved under that name, and `myriad up` starts `server` on free ports.
    """

    def __init__(self, page, folder, cleanup, replace, up_options, is_warm):
        self.folder, self.server = folder, None
        self._cleanup, self._replace, self._up_options = cleanup, replace, up_options
        self._environment = {
            "MYRIAD_HOME": str(folder / "home"),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        } | (forks.variables_for("myriad") if is_warm else {})
        self._left = deque(blocks(ROOT / page))
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / ".variables").touch()

    def through(self, text):
        """Go on to the end of the block that holds `text`, and return what that block printed."""
        while self._left:
            language, block = self._left.popleft()
            printed = self._type(language, block)
            if text in block:
                return printed
        raise AssertionError(f"no block that is left holds {text!r}")

    def finish(self):
        while self._left:
            self._type(*self._left.popleft())

    def run(self, script):
        """What a script prints on both streams, in the reader's shell. It must succeed."""
        done = subprocess.run(
            ["bash", "-ec", f"source .variables; set -a\n{script}\nexport -p > .variables"],
            cwd=self.folder,
            env=os.environ | self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, f"{script}\n{done.stdout}"
        return done.stdout

    def _type(self, language, block):
        for shown, typed in self._replace.items():
            block = block.replace(shown, typed)
        if named := re.match(r"# ([\w./-]+\.\w+)\n", block):
            (self.folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / named[1]).write_text(block, "utf-8")
        elif language == "python":
            return self.run(f"python -c {shlex.quote(block)}")
        elif language == "sh":
            before, *up = re.split(r"^myriad up\b(.*)", block, maxsplit=1, flags=re.MULTILINE)
            printed = self.run(before)
            if up:
                self._start(shlex.split(up[0], comments=True))
                printed += self.run(up[1])
            return printed
        return ""

    def _start(self, options):
        if self.server:
            self.server.stop()
        home = Path(self.run("echo $MYRIAD_HOME").strip())
        options = [str(self.folder / o) if (self.folder / o).is_file() else o for o in options]
        self.server = Server(self.folder / home, *options, *self._up_options)
        self._cleanup.enter_context(self.server).client().close()


@contextmanager
def follow(page, folder, replace=None, up_options=("--tray-actors=0",), is_warm=True):
    """A `Reader` of a page such as `docs/guides/admins.md`, who ends by running what is left.

    `replace` maps text that the page shows to text that is typed instead, such as a smaller model.
    """
    with ExitStack() as cleanup:
        reader = Reader(page, folder, cleanup, replace or {}, up_options, is_warm)
        yield reader
        reader.finish()
