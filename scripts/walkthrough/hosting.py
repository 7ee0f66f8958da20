"""What stands in for a cloud: a web server for the folder that the preview project deploys to."""

import sys

import loopback
from stage import Stage, free_port


class Hosting:
    def __init__(self, stage: Stage) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.folder = stage.room("hosting")
        stage.serve("http.server", [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port)], self.folder)
        stage.until("the web server to start", lambda: loopback.answers(self.url))

    def preview_url(self, number: int) -> str:
        return f"{self.url}/pr-{number}/"
