"""A throw-away PostgreSQL cluster on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from support import missing

SETTINGS = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\n"
# It stops the cluster once its input is closed, which happens however the tests end.
JANITOR = 'read _; "$0" stop -D "$1/data" -m immediate; rm -rf "$1"'


def find_programs():
    """Debian keeps the server's programs off the path."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    return Path(found[0]).parent if found[0] else missing("PostgreSQL")


class Postgres:
    def __init__(self):
        self.programs, self.names = find_programs(), itertools.count()
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-", dir="/tmp"))
        self.options = {"cwd": "/", "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self.folder, "postgres")
            self.options.update(user="postgres", group="postgres")
        self.janitor = subprocess.Popen(
            ["sh", "-c", JANITOR, self.programs / "pg_ctl", self.folder],
            stdin=subprocess.PIPE,
            start_new_session=True,
            **self.options,
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        data = self.folder / "data"
        self.run("initdb", "-D", data, "-U", "runstream", "-A", "trust", "-E", "UTF8", "--no-sync")
        with (data / "postgresql.conf").open("a") as settings:
            settings.write(f"{SETTINGS}port = {self.port}\n")
        self.run("pg_ctl", "start", "-D", data, "-l", self.folder / "log")

    def run(self, program, *arguments):
        subprocess.run([self.programs / program, *arguments], check=True, **self.options)

    def new_database(self):
        name = f"test{next(self.names)}"
        self.run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "runstream", name)
        return f"postgres://runstream@127.0.0.1:{self.port}/{name}?sslmode=disable"

    def stop(self):
        self.janitor.communicate()
