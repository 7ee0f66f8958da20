//! Holds the manual's references, examples and links to the program.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use toml::{Table, Value};

use crate::world::has;

const SERVER: &str = r#"data_dir = "data"
[[forge]]
name = "github"
kind = "github"
token = { env = "SECRET" }
webhook_secret = { env = "SECRET" }
[[repo]]
match = "**"
"#;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: &str) -> String {
    std::fs::read_to_string(root().join(path)).unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let files = [root().to_owned(), root().join("docs")].into_iter().flat_map(|dir| dir.read_dir().unwrap());
    let paths = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "md"));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The fenced blocks of one language, in all pages.
fn examples(language: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (_, text) in pages() {
        let mut lines = text.lines();
        while let Some(opening) = lines.find(|line| line.trim() == format!("```{language}")) {
            let indent = opening.len() - opening.trim_start().len();
            let body = lines.by_ref().take_while(|line| line.trim() != "```");
            found.push(body.map(|line| format!("{}\n", line.get(indent..).unwrap_or_default())).collect());
        }
    }
    found
}

/// Whether it succeeded, and all that it printed.
fn furrow(files: &[(&str, &str)], args: &[&str]) -> (bool, String) {
    let dir = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(dir.path().join(name), text).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_furrow"));
    command.env("SECRET", "ab".repeat(32)).env("CLOUD_KEY", "cd".repeat(16));
    let output = command.args(args).current_dir(dir.path()).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// What the reader offers in place of a key that is like none.
fn known_keys(file: &str, text: &str, command: &str) -> BTreeSet<String> {
    let (_, complaint) = furrow(&[(file, text)], &[command]);
    let keys = complaint.split_once("use one of: ").unwrap_or_else(|| panic!("{complaint}")).1;
    keys.lines().next().unwrap().split(", ").map(str::to_owned).collect()
}

/// The code spans in the first column of a page's tables, under one heading.
fn documented(page: &str, heading: &str) -> BTreeSet<String> {
    let text = read(page);
    let section = text.split_once(&format!("# {heading}\n")).unwrap_or_else(|| panic!("{page} lacks {heading}")).1;
    let rows =
        section.split("\n#").next().unwrap().lines().filter_map(|line| line.strip_prefix("| ")?.split(" |").next());
    rows.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

#[test]
fn the_configuration_reference_has_exactly_the_keys_that_are_read() {
    for (heading, after) in [
        ("The server file", "data_dir = \"data\"\n"),
        ("`[[forge]]`", "[[forge]]\n"),
        ("`[[repo]]`", "[[repo]]\n"),
        ("`[[repo.credentials]]`", "[[repo.credentials]]\n"),
        ("`[[webhook]]`", "[[webhook]]\n"),
        ("`[[api_token]]`", "[[api_token]]\n"),
        ("`[kubernetes]`", "[kubernetes]\n"),
        ("`identity`", "[repo.credentials.identity]\n"),
    ] {
        let start = format!("{SERVER}[[repo.credentials]]\n");
        let text = if start.contains(after) { start } else { start + after };
        let text = text.replace(after, &format!("{after}qqqqqqqqqqqq = 1\n"));
        assert_eq!(documented("docs/configuration.md", heading), known_keys("furrow.toml", &text, "envs"), "{heading}");
    }
    let page = read("docs/projects.md");
    for text in ["qqqqqqqqqqqq: 1\n", "projects:\n- {dir: a, qqqqqqqqqqqq: 1}\n"] {
        known_keys("furrow.yaml", text, "validate").iter().for_each(|key| has(&page, &[&format!("`{key}`")]));
    }
}

/// Lays an example over a small server file, without what would need this machine's files or a database.
fn completed(example: &str) -> String {
    fn settle(table: &mut Table) {
        table.retain(|key, _| {
            !["database_url", "policies", "projects_file", "atlantis_config", "downloads"].contains(&key)
        });
        table.get_mut("url").into_iter().for_each(|url| *url = "https://example.com".into());
        for (_, value) in table.iter_mut() {
            match value {
                Value::Table(inner) if ["env", "file"].iter().any(|key| inner.get(*key).is_some_and(Value::is_str)) => {
                    *value = Value::Table("env = \"SECRET\"".parse().unwrap());
                }
                // The engine's credentials must differ from furrow's own secrets.
                Value::Table(variables) => {
                    for (_, secret) in
                        variables.iter_mut().filter(|(_, value)| value.get("env").or(value.get("file")).is_some())
                    {
                        *secret = Value::Table("env = \"CLOUD_KEY\"".parse().unwrap());
                    }
                }
                Value::Array(items) => items.iter_mut().filter_map(Value::as_table_mut).for_each(settle),
                _ => {}
            }
        }
    }
    let mut whole: Table = SERVER.parse().unwrap();
    whole.extend(example.parse::<Table>().unwrap());
    whole["data_dir"] = "data".into();
    if let Some(repo) = whole["repo"].as_table().cloned() {
        whole["repo"] = Value::Array(vec![repo.into()]);
    }
    for repo in whole["repo"].as_array_mut().unwrap().iter_mut().filter_map(Value::as_table_mut) {
        repo.insert("match".into(), "**".into());
    }
    settle(&mut whole);
    for table in whole.get_mut("api_token").and_then(Value::as_array_mut).into_iter().flatten() {
        table["token"]["env"] = "CLOUD_KEY".into();
    }
    whole.to_string()
}

#[test]
fn every_example_of_a_server_file_loads() {
    let all: Vec<String> = examples("toml").into_iter().chain([read("config/furrow.toml")]).collect();
    assert!(all.len() > 3);
    for example in all {
        let (_, said) = furrow(&[("furrow.toml", &completed(&example))], &["envs"]);
        assert!(said.contains("there is no store"), "{example}\n{said}");
    }
}

#[test]
fn every_example_of_a_projects_file_loads() {
    let all = examples("yaml").into_iter().chain([read("config/furrow.yaml")]);
    let all: Vec<String> = all.filter(|example| example.lines().any(|line| line == "projects:")).collect();
    assert!(all.len() > 2);
    for example in all {
        let name = if example.contains("version: 3") { "atlantis.yaml" } else { "furrow.yaml" };
        // Its directories are not here, but a fault in the file itself comes with a line.
        let (_, said) = furrow(&[(name, &example)], &["validate"]);
        let verdict = said.lines().last().unwrap();
        assert!(verdict.contains("project") && !verdict.contains(", line "), "{example}\n{said}");
    }
}

#[test]
fn the_command_reference_and_every_example_of_a_command_fit_the_program() {
    let (_, help) = furrow(&[], &["--help"]);
    let listed = help.split_once("Commands:\n").unwrap().1.lines().map_while(|line| line.split_whitespace().next());
    let commands: BTreeSet<&str> = listed.filter(|name| *name != "help").collect();
    let reference = documented("docs/commands.md", "On the command line");
    assert_eq!(reference.iter().filter_map(|usage| usage.split(' ').nth(1)).collect::<BTreeSet<_>>(), commands);

    let mut scripts = examples("sh");
    for command in &commands {
        let (_, help) = furrow(&[], &[command, "--help"]);
        scripts.push(help.split_once("\nExample").unwrap_or_else(|| panic!("{command} has no example")).1.to_owned());
    }
    for line in scripts.iter().flat_map(|script| script.lines()) {
        let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let args = words.skip_while(|word| *word != "furrow").skip_while(|word| *word == "furrow");
        let args: Vec<&str> = args.take_while(|word| !["--", "|", ">", "\\", "&&"].contains(word)).collect();
        if args.first().is_some_and(|first| commands.contains(first)) {
            let (is_accepted, said) = furrow(&[], &[&args[..], &["--help"]].concat());
            assert!(is_accepted, "{line}\n{said}");
        }
    }
    has(&furrow(&[], &["completions", "bash"]).1, &["complete -F _furrow", "--fix"]);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim().to_lowercase().replace(' ', "-");
        kept.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains(':')) {
            let (file, fragment) = target.split_once('#').unwrap_or((target, ""));
            let path = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let linked = std::fs::read_to_string(&path).unwrap_or_default();
            let mut headings = linked.lines().filter_map(|line| Some(line.strip_prefix('#')?.trim_start_matches('#')));
            if !path.exists() || !(fragment.is_empty() || headings.any(|heading| anchor(heading) == fragment)) {
                broken.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

/// The text of every file under a directory, with Rust's `\`-newline continuations joined.
fn source_text(dir: &Path) -> String {
    let mut all = String::new();
    for path in dir.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            all.push_str(&source_text(&path));
        } else {
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            all.extend(text.split("\\\n").map(str::trim_start));
        }
    }
    all
}

#[test]
fn every_message_that_the_how_to_page_quotes_is_in_the_source() {
    let (page, source) = (read("docs/how-to.md"), source_text(&root().join("src")));
    let quoted: Vec<&str> = page.lines().filter_map(|line| line.strip_prefix("| \"")?.split("\" |").next()).collect();
    assert!(quoted.len() > 20);
    let missing: Vec<&str> = quoted.into_iter().filter(|fragment| !source.contains(*fragment)).collect();
    assert_eq!(missing, [""; 0]);
}
