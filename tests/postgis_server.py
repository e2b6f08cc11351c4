"""A PostgreSQL server with PostGIS in a temporary folder, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import psycopg

PASSWORD = "s3cret/p@ss word"
FOR_TESTS = ["fsync=off", "jit=off", "shared_preload_libraries=postgis-3"]


def find_programs():
    """The folder of the newest PostgreSQL that has PostGIS, where Debian puts it or on the PATH; or None."""
    for control in sorted(Path("/usr/share/postgresql").glob("*/extension/postgis.control"), reverse=True):
        if (programs := Path("/usr/lib/postgresql", control.parents[1].name, "bin")).is_dir():
            return programs
    if config := shutil.which("pg_config"):
        programs, shared = subprocess.check_output([config, "--bindir", "--sharedir"], text=True).splitlines()
        if Path(shared, "extension/postgis.control").exists():
            return Path(programs)
    return None


@dataclass(frozen=True)
class Server:
    port: int

    def url(self, table="", user="owner", database="gis"):
        connection = f"postgresql://{user}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{database}"
        return f"{connection}#{table}" if table else connection

    def sql(self, query, database="gis"):
        """Run statements as the superuser, and return the rows of the first."""
        with psycopg.connect(self.url(database=database), autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else None


@contextmanager
def running(programs, settings=FOR_TESTS):
    """Yield a server that listens only on the loopback address, and has the database `gis`."""
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        server = Server(free.getsockname()[1])
        free.close()

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, stdout=subprocess.DEVNULL, check=True)

        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        run("initdb", "--no-sync", "--locale=C", "-E", "UTF8", "-U", "owner", "--pwfile=password", "-A", "password")
        own = [f"port={server.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=''"]
        run("pg_ctl", "start", "-s", "-l", "log", "-o", " ".join(f"-c {setting}" for setting in (*own, *settings)))
        try:
            server.sql("CREATE DATABASE gis", database="postgres")
            server.sql("CREATE EXTENSION postgis")
            yield server
        finally:
            run("pg_ctl", "stop", "-s", "-m", "immediate")
