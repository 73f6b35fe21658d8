"""A site behind the real HTTP server, in this process."""

import threading
import time

import requests

from odpredict.serve.server import address_of, http_server, listen

TOKEN = "a-token"
NAMES = ["火车东站", "=1+1", '</script><img src=x onerror="document.title=1">', "007", 'a,"b"']


class Served:
    def __init__(self, site, port=0):
        self.site, self._listener, self._server = site, listen("127.0.0.1", port), http_server(site, TOKEN)
        self.url, self.port = address_of(self._listener), self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._server.run, args=[[self._listener]])
        self._thread.start()
        while self._thread.is_alive() and not self._server.started:
            time.sleep(0.01)

    def get(self, path, **parameters):
        address = path if path.startswith("http") else self.url + path
        return requests.get(address, parameters, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
