"""Sets the stage, tells the story, and clears up however that ends. scripts/demo starts it."""

import signal
import sys
from pathlib import Path

import story
from furrow import Furrow
from gitea import Gitea
from hosting import Hosting
from repository import Repository
from stage import Failure, Stage
from terminal import narrate


def main(binary: Path, once: bool) -> int:
    with Stage() as stage:
        try:
            narrate("Starting Gitea and furrow on loopback, in a temporary folder.")
            gitea = Gitea(stage)
            hosting = Hosting(stage)
            furrow = Furrow(stage, binary, gitea, hosting)
            repository = Repository(stage, gitea, furrow)
            story.set_up_production(repository)
            story.walk(repository, hosting)
            story.fix_a_finding(repository)
            story.show_dashboard(furrow)
            if not once:
                story.hand_over(repository, gitea, furrow)
        except Failure as failure:
            print(f"\n{stage.logs()}\nscripts/demo: {failure}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1]), once="--once" in sys.argv[2:]))
    except BrokenPipeError:
        sys.exit(128 + signal.SIGPIPE)
