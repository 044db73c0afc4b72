"""A throwaway PostgreSQL and PgBouncer on loopback, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PASSWORD = "s3cret-horse"


@dataclass
class Server:
    programs: Path
    folder: Path
    port: int

    def run(self, program, *arguments):
        # PostgreSQL refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''"
        self.run("pg_ctl", "-w", "-l", self.folder / "log", "-o", options, "start")

    def stop(self):
        """As abruptly as a crash."""
        self.run("pg_ctl", "-w", "-m", "immediate", "stop")

    def url(self, database="postgres"):
        return f"postgresql://curator:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def new_location(self):
        """The URL of an empty schema, which is much quicker to make than a database."""
        name = f"ledger_{uuid.uuid4().hex}"
        self.execute(f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"


def find_programs():
    """The folder that holds initdb, or None."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = shutil.which("initdb") or max(debian, default=None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(programs):
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        server = Server(programs, Path(folder), port)
        (server.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        login = "-U", "curator", "-A", "md5", "--pwfile", "password"
        server.run("initdb", "--no-sync", "--no-locale", "-E", "UTF8", *login)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@dataclass
class Pooler:
    """Its database "postgres" is pooled by transaction, and "by_statement" by statement."""

    server: Server
    port: int

    def url(self, user="curator", database="postgres"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_location(self):
        """PgBouncer passes on no search path, so each ledger is in the schema of a new user."""
        name = f"ledger_{uuid.uuid4().hex}"
        self.server.execute(
            f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA AUTHORIZATION {name}"
        )
        return self.url(name)


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pooling(program, server):
    pooler, folder = Pooler(server, free_port()), server.folder
    target = f"host=127.0.0.1 port={server.port} dbname=postgres auth_user=curator"
    (folder / "users").write_text(f'"curator" "{PASSWORD}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = {target}\nby_statement = {target} pool_mode=statement\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {pooler.port}\nunix_socket_dir =\n"
        "auth_type = md5\nauth_file = users\nlogfile = pgbouncer.log\npool_mode = transaction\n"
        "default_pool_size = 3\nserver_round_robin = 1\nmax_client_conn = 500\n"
        "max_db_connections = 40\nserver_login_retry = 0\n"
    )
    user = "nobody" if os.geteuid() == 0 else None
    with subprocess.Popen([program, "-q", "pgbouncer.ini"], user=user, cwd=folder) as process:
        try:
            for _ in range(500):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", pooler.port)) == 0:
                        break
                time.sleep(0.02)
            else:
                raise RuntimeError("PgBouncer did not start")
            yield pooler
        finally:
            process.kill()
