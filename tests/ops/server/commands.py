"""What the tests of command jobs share."""

import os

from tests.servers import eventually


def command(line, **fields):
    return {"kind": "command", "command": line, **fields}


def output(client, job):
    return "".join(client.logs(job.id))


def run(client, line, **fields):
    return client.wait(client.submit(command(line, **fields)).id)


def started(client, line, **fields):
    """A job whose shell has run `line`, and now idles where it can take a signal."""
    job = client.submit(command(f"{line}; echo up; while :; do sleep 600 & wait; done", **fields))
    eventually(lambda: "up\n" in output(client, job))
    return job


def contents(folder):
    """Each file's text, and where each link leads."""
    return {
        str(path.relative_to(folder)): (
            f"-> {path.readlink()}" if path.is_symlink() else os.fsdecode(path.read_bytes())
        )
        for path in folder.rglob("*")
        if path.is_symlink() or not path.is_dir()
    }


def pulled(client, job, folder, path=""):
    client.pull(job.id, path, out=folder)
    return contents(folder)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
