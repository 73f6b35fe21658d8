"""Where a site's cluster keeps its files, and whether it runs. Every command asks, so this starts no process."""

from pathlib import Path

from odpredict.runtime.postgres.locks import is_held

NAME = "odpredict"  # of the database and of its owner
HOST = "127.0.0.1"


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.home = folder.resolve() / ".odpredict" / "postgres"
        self.data = self.home / "data"
        self.log = self.home / "server.log"
        self.password_file = self.home / "password"
        self.pid_file = self.data / "postmaster.pid"
        self.change_lock = self.home / "change.lock"
        # Held by the server's processes. Unlike the pid file, it tells the truth in a copy and after a reboot.
        self.life_lock = self.home / "life.lock"

    def postmaster(self) -> list[str]:
        """The lines of the pid file: the process id is the first, the port the fourth and the state the eighth."""
        try:
            return [line.strip() for line in self.pid_file.read_text(errors="replace").splitlines()]
        except FileNotFoundError:
            return []

    def running_url(self) -> str | None:
        lines = self.postmaster() if is_held(self.life_lock) else []
        if lines[7:8] != ["ready"]:
            return None
        return f"postgresql://{NAME}:{self.password_file.read_text()}@{HOST}:{lines[3]}/{NAME}"
