"""What happens in the demo. Each claim of the narration is checked before the story goes on."""

import json

import loopback
from furrow import Furrow
from gitea import AUTHOR, READER, REVIEWER, Gitea
from hosting import Hosting
from repository import Repository
from stage import Failure
from terminal import narrate


def set_up_production(repository: Repository) -> None:
    narrate(
        "The repository acme/shop has two projects: `prod`, which everyone shares, and `preview`, of which each "
        "pull request gets its own copy. Pull request #1 builds `prod`, off stage, so that there is something to lose."
    )
    pull = repository.open_pull("set-up", "Set up production")
    pull.is_shown = False
    pull.command(REVIEWER, f"furrow apply {pull.plan_id()}")
    pull.expect_status("furrow/apply", "success")
    pull.merge()


def walk(repository: Repository, hosting: Hosting) -> None:
    narrate(
        f"1/7  {AUTHOR} opens pull request #2. It moves the web server to a new image, swaps the cache for a CDN, "
        "and changes the shop's page. furrow plans both projects, and names what would be destroyed."
    )
    pull = repository.open_pull("upgrade", "Upgrade the web server, and swap the cache for a CDN")
    plan_id = pull.plan_id()
    preview = hosting.preview_url(pull.number)
    expect("1 replacement, 1 deletion" in pull.report, "the report does not count the replacement and the deletion")
    pull.expect_status("furrow/apply", "pending")

    narrate("2/7  Someone with read access tries to apply it.")
    expect("write access" in pull.command(READER, f"furrow apply {plan_id}"), "the reader was not refused")

    narrate(f"3/7  {REVIEWER} may apply, but leaves out the plan's id. That will not do for a plan that destroys.")
    expect(plan_id in pull.command(REVIEWER, "furrow apply"), "the refusal does not give the plan's id")
    expect(not loopback.answers(preview), "the preview went up without an approval")

    narrate("4/7  With the id, furrow applies the saved plans that the report showed.")
    pull.command(REVIEWER, f"furrow apply {plan_id}")
    pull.expect_status("furrow/apply", "success")
    pull.until("the preview's URL", lambda: preview in pull.report)
    status, page = loopback.request(preview)
    expect(status == 200, f"{preview} answers {status}")
    narrate(f"The preview is up. {preview} answers {status}: {page.strip()}")

    narrate(
        f"5/7  {REVIEWER} merges. That closes the pull request, so furrow tears its preview down, and keeps `prod`."
    )
    pull.merge()
    pull.until("the teardown", lambda: loopback.request(preview)[0] == 404)
    pull.until("word of the teardown", lambda: "`preview` · destroyed" in pull.report)
    narrate(f"The preview is gone. {preview} answers 404.")


def fix_a_finding(repository: Repository) -> None:
    narrate(
        f"6/7  {AUTHOR} gives the database a better name in pull request #3. To the engine that is one database "
        "destroyed and another made. furrow notices, and plans a fix before it offers one."
    )
    pull = repository.open_pull("rename", "Name the database after what it holds")
    pull.until("a proven fix", lambda: "furrow fix rename" in pull.report)
    expect("1 deletion" in pull.report, "the report does not count the deletion")
    expect("Committed" in pull.command(AUTHOR, "furrow fix rename"), "the fix was not committed")
    pull.follow_head()
    plan_id = pull.plan_id()
    expect("deletion" not in pull.report, "the fixed plan still deletes something")
    expect(": 1 moved." in pull.command(REVIEWER, f"furrow apply {plan_id}"), "the apply did more than move it")
    pull.merge()


def show_dashboard(furrow: Furrow) -> None:
    narrate(f"7/7  The dashboard at {furrow.url} has environments, runs, locks and the audit trail. So has the API:")
    page = "/environments"
    expect("acme/shop" not in loopback.request(furrow.url + page)[1], "the dashboard is open to a stranger")
    expect("acme/shop" in furrow.get(page)[1], "the dashboard does not show the repository")
    print()
    for entry in reversed(json.loads(furrow.get("/api/v1/audit")[1])["items"]):
        verdict = f"refused: {entry['refusal']}" if entry["refusal"] else "allowed"
        print(f"    {entry['actor']:<14} {entry['action']:<8} {entry['project'] or '':<8} {verdict}")


def hand_over(repository: Repository, gitea: Gitea, furrow: Furrow) -> None:
    narrate("Your turn. Pull request #4 would replace the database.")
    pull = repository.open_pull("your-turn", "Move the database to a new zone")
    plan_id = pull.plan_id()
    narrate("Open it in a browser, and sign in. Comments show here too. Ctrl-C stops and deletes everything.")
    print(
        f"\n    Pull request  {pull.url}"
        f"\n    User          {REVIEWER}"
        f"\n    Password      {gitea.password}"
        f"\n\n    Dashboard     {furrow.url}"
        f"\n    Admin token   {furrow.admin_token}"
        "\n\n    Some comments to try:"
        "\n      furrow help"
        f"\n      furrow apply {plan_id} -p preview"
        f"\n      furrow apply {plan_id}"
        "\n    Then close or merge it.",
        flush=True,
    )
    pull.follow()


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Failure(otherwise)
