"""A repository with a standing project and a preview, whose resources are calls to the pretend cloud."""

import base64

from gitea import ACCESS, AUTHOR, BOT
from pull import Pull
from stage import Failure

PROJECTS = """\
projects:
  - { name: prod, dir: prod }
  - { name: preview, dir: preview, ephemeral: true, approve: auto }
"""

BACKEND = """\
terraform {{
  backend "pg" {{
    schema_name = "{schema}"
  }}
}}
"""

RESOURCE = """\
resource "terraform_data" "server" {{
  provisioner "local-exec" {{
    command = "curl --fail --silent --request POST {url}/create"
  }}

  provisioner "local-exec" {{
    when    = destroy
    command = "curl --fail --silent --request POST {url}/destroy"
  }}
}}
"""


class Repository:
    def __init__(self, furrow, name):
        self._furrow, self._gitea, self._name = furrow, furrow.gitea, name
        self._path = f"/repos/acme/{name}"
        self._gitea.api("POST", "/orgs/acme/repos", {"name": name, "default_branch": "main", "auto_init": True})
        for user, permission in ACCESS.items():
            self._gitea.api("PUT", f"{self._path}/collaborators/{user}", {"permission": permission})
        roots = {f"{root}/backend.tf": BACKEND.format(schema=f"{name}_{root}") for root in ("prod", "preview")}
        self._commit("main", {"furrow.yaml": PROJECTS, **roots})

        hook = {"url": f"{furrow.url()}/webhooks/gitea", "secret": furrow.webhook_secret, "content_type": "json"}
        events = ["push", "pull_request", "issue_comment"]
        self._gitea.api(
            "POST", f"{self._path}/hooks", {"type": "gitea", "active": True, "events": events, "config": hook}
        )

    def propose_server(self, project):
        """Its provisioners call /REPOSITORY/PROJECT/create and /REPOSITORY/PROJECT/destroy."""
        resource = RESOURCE.format(url=f"{self._furrow.cloud.url}/{self._name}/{project}")
        self._commit(project, {f"{project}/server.tf": resource})
        request = {"head": project, "base": "main", "title": f"Add a server to {project}"}
        opened = self._gitea.api("POST", f"{self._path}/pulls", request, AUTHOR)
        pull = Pull(self._furrow.stage, self._gitea, self._path, opened)
        pull.is_shown = False
        return pull

    def comment(self, pull, text):
        self._gitea.api("POST", f"{self._path}/issues/{pull.number}/comments", {"body": text}, AUTHOR)

    def close(self, pull):
        self._gitea.api("PATCH", f"{self._path}/pulls/{pull.number}", {"state": "closed"}, AUTHOR)

    def said(self, pull):
        """All of furrow's comments."""
        comments = self._gitea.api("GET", f"{self._path}/issues/{pull.number}/comments")
        return "\n\n".join(comment["body"] for comment in comments if comment["user"]["login"] == BOT)

    def await_words(self, pull, words):
        try:
            pull.until(f"the words {words!r}", lambda: words in self.said(pull))
        except Failure as failure:
            raise Failure(f"{failure}, but furrow said:\n{self.said(pull)}") from None

    def _commit(self, branch, files):
        changes = [
            {"operation": "create", "path": path, "content": base64.b64encode(text.encode()).decode()}
            for path, text in files.items()
        ]
        commit = {"branch": "main", "new_branch": branch, "files": changes}
        self._gitea.api("POST", f"{self._path}/contents", commit, AUTHOR)
        self._furrow.stage.until(
            f"Gitea to see the branch {branch}",
            lambda: self._gitea.attempt("GET", f"{self._path}/branches/{branch}", None, AUTHOR)[0] == 200,
        )
