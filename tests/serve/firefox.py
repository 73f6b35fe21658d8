"""Debian's Firefox, driven by WebDriver BiDi. Playwright drives only a build of its own."""

import json
import re
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect


@contextmanager
def firefox(program, home):
    """Gives `visit(url)` and `evaluate(script)`."""
    words = [program, "--headless", "--no-remote", "--profile", home, "--remote-debugging-port", "0"]
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for text in process.stderr if (found := re.search(r"ws://\S+", text)))
            with connect(f"{address}/session", proxy=None, open_timeout=60) as socket:
                numbers = count()

                def call(method, **parameters):
                    socket.send(json.dumps({"id": next(numbers), "method": method, "params": parameters}))
                    reply = json.loads(socket.recv(timeout=120))
                    assert reply["type"] == "success", reply
                    return reply["result"]

                def evaluate(script):
                    answer = call("script.evaluate", expression=script, target={"context": tab}, awaitPromise=True)
                    return answer["result"].get("value")

                call("session.new", capabilities={})
                tab = call("browsingContext.getTree")["contexts"][0]["context"]
                yield lambda url: call("browsingContext.navigate", context=tab, url=url, wait="complete"), evaluate
        finally:
            process.terminate()
