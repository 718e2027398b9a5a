"""The server of a `.luigi-swf` folder. It stays for as long as any command uses the folder."""

import json
import os
import secrets
import sys
import threading
from pathlib import Path

from luigi_swf._standalone import locks
from luigi_swf.errors import LuigiSwfError
from luigi_swf.local.engine import Engine
from luigi_swf.local.server import Server
from luigi_swf.local.store import Store


def main(folder: Path) -> None:
    held = []

    def stop_when_unused() -> None:
        # Holding this until we exit makes a newcomer wait, and then start a new server.
        held.append(locks.acquire(folder / "users.lock"))
        server.stop()

    with locks.acquire(folder / locks.SERVER), Store(folder) as store:
        key = secrets.token_hex(16)
        server = Server(Engine(store), key, outlives_its_store=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        with open(os.open(folder / "endpoint.json", flags, 0o600), "w") as endpoint:
            json.dump({"port": server.port, "key": key}, endpoint)
        # Whoever started us reads this to its end.
        with open(folder / "server.log", "w") as log:
            os.dup2(log.fileno(), sys.stderr.fileno())
        threading.Thread(target=stop_when_unused, daemon=True).start()
        server.serve()


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except LuigiSwfError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"cannot write in {sys.argv[1]}: {error.strerror}")
