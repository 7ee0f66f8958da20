//! `furrow.yaml`: a repository's projects.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess};
use serde_saphyr::Spanned;

use super::error::{ConfigError, File, with_remedy};
use crate::model::{Approve, Engine, Entry, OnDelete, Period, Requirement, Rules};
use crate::paths;
use crate::suggest::nearest;

/// The names that the file may have, in the order in which they are tried.
pub const PROJECTS_FILES: [&str; 2] = ["furrow.yaml", "furrow.yml"];
pub const PROJECTS_FILE_LIMIT: usize = 1 << 20;
const NAME_LIMIT: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProjectsFile {
    projects: Option<Vec<Spanned<ProjectItem>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProjectItem {
    name: Option<String>,
    dir: String,
    workspace: Option<String>,
    #[serde(default)]
    ephemeral: bool,
    engine: Option<Engine>,
    #[serde(default)]
    var_files: Vec<String>,
    #[serde(default)]
    backend_config: BackendConfig,
    #[serde(default)]
    watch: Vec<String>,
    #[serde(default)]
    depends_on: Vec<String>,
    #[serde(default)]
    destroy: bool,
    approve: Option<Approve>,
    approve_teardown: Option<Approve>,
    branch: Option<String>,
    on_delete: Option<OnDelete>,
    delete_state: Option<bool>,
    ttl: Option<Period>,
    #[serde(default)]
    require: BTreeSet<Requirement>,
}

/// The listed projects, or `None` if the file leaves them to be discovered.
pub fn read_projects(name: &str, bytes: &[u8]) -> Result<Option<Vec<Entry>>, ConfigError> {
    let file = File::decode(name, bytes, PROJECTS_FILE_LIMIT)?;
    let options = serde_saphyr::options! { with_snippet: false };
    let parsed: Option<ProjectsFile> =
        serde_saphyr::from_str_with_options(&file.text, options).map_err(|error| yaml_error(&file, &error))?;
    let Some(items) = parsed.and_then(|parsed| parsed.projects) else {
        return Ok(None);
    };
    let lines: Vec<usize> = items.iter().map(|item| item.referenced.line() as usize).collect();
    let fault = |index: usize, message: String| file.error(Some(lines[index]), message);
    let entries =
        items.into_iter().enumerate().map(|(index, item)| item.value.into_entry().map_err(|why| fault(index, why)));
    let entries: Vec<Entry> = entries.collect::<Result<_, _>>()?;
    check_relations(&entries).map_err(|(index, why)| fault(index, why))?;
    Ok(Some(entries))
}

fn yaml_error(file: &File, error: &serde_saphyr::Error) -> ConfigError {
    let text = error.to_string();
    let message = text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message);
    file.error(error.location().map(|at| at.line() as usize), with_remedy(message))
}

impl ProjectItem {
    fn into_entry(self) -> Result<Entry, String> {
        let dir = paths::join("", self.dir.trim().trim_start_matches('/'))
            .ok_or("`dir` leaves the repository; give a path from its root")?;
        let defaults = Entry::discovered(&dir);
        let name = self.name.map_or(defaults.name, |name| name.trim().to_owned());
        if name.is_empty() || name.len() > NAME_LIMIT || name.contains(char::is_control) {
            return Err(format!("a project's name is one line of 1 to {NAME_LIMIT} characters; shorten or add it"));
        }
        let backend_config = self.backend_config.0;
        let backend_varies = backend_config.iter().any(|setting| setting.contains("{pr}"));
        let workspace = match self.workspace {
            Some(workspace) => workspace.trim().to_owned(),
            None if self.ephemeral && !backend_varies => "pr-{pr}".to_owned(),
            None => defaults.workspace,
        };
        let safe = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if workspace.is_empty()
            || workspace.starts_with(['-', '.'])
            || !workspace.replace("{pr}", "1").chars().all(safe)
        {
            return Err(
                "a workspace's name starts with a letter or digit, and holds only those, `-`, `_`, `.` and `{pr}`"
                    .into(),
            );
        }
        match (self.ephemeral, backend_varies || workspace.contains("{pr}")) {
            (true, false) => {
                return Err(
                    "every pull request would share one state; put `{pr}` in `workspace` or `backend_config`".into()
                );
            }
            (false, true) => return Err("only an ephemeral project has a `{pr}`; add `ephemeral: true`".into()),
            _ => {}
        }
        if self.ttl.is_some() && !self.ephemeral {
            return Err("only an ephemeral project expires; remove `ttl`, or add `ephemeral: true`".into());
        }
        if let Some(error) = self.watch.iter().find_map(|pattern| globset::Glob::new(pattern).err()) {
            return Err(format!("a `watch` pattern is not valid: {error}"));
        }
        let usual = Rules::defaults(self.ephemeral);
        let approve = self.approve.unwrap_or(usual.approve);
        Ok(Entry {
            name,
            dir,
            workspace,
            ephemeral: self.ephemeral,
            engine: self.engine.map(|engine| engine.to_string()),
            var_files: self.var_files,
            backend_config,
            watch: self.watch,
            depends_on: self.depends_on,
            inputs: BTreeMap::new(),
            destroy: self.destroy,
            rules: Rules {
                approve,
                approve_teardown: self.approve_teardown.unwrap_or(approve),
                branch: self.branch,
                on_delete: self.on_delete.unwrap_or(usual.on_delete),
                delete_state: self.delete_state.unwrap_or(usual.delete_state),
                ttl: self.ttl,
                require: self.require,
                ..usual
            },
        })
    }
}

/// Checks names and `depends_on`. An error carries the index of the entry at fault.
fn check_relations(entries: &[Entry]) -> Result<(), (usize, String)> {
    let mut by_name = BTreeMap::new();
    for (index, entry) in entries.iter().enumerate() {
        if by_name.insert(entry.name.as_str(), index).is_some() {
            return Err((index, format!("two projects are named `{}`; give one another `name`", entry.name)));
        }
    }
    let mut graph = petgraph::Graph::<(), ()>::new();
    let nodes: Vec<_> = entries.iter().map(|_| graph.add_node(())).collect();
    for (index, entry) in entries.iter().enumerate() {
        for name in &entry.depends_on {
            let Some(&upstream) = by_name.get(name.as_str()) else {
                let remedy = match nearest(name, by_name.keys().copied()) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => "add that project, or remove it from the list".to_owned(),
                };
                return Err((index, format!("`depends_on` names `{name}`, which is no project; {remedy}")));
            };
            if entries[upstream].ephemeral && !entry.ephemeral {
                return Err((
                    index,
                    format!("a standing project cannot depend on the ephemeral `{name}`; remove it from `depends_on`"),
                ));
            }
            graph.add_edge(nodes[index], nodes[upstream], ());
        }
    }
    let groups = petgraph::algo::kosaraju_scc(&graph);
    let Some(cycle) = groups.iter().find(|group| group.len() > 1 || graph.contains_edge(group[0], group[0])) else {
        return Ok(());
    };
    let members: BTreeSet<usize> = cycle.iter().map(|node| node.index()).collect();
    let names: Vec<String> = members.iter().map(|index| format!("`{}`", entries[*index].name)).collect();
    let first = members.first().copied().unwrap_or_default();
    Err((first, format!("`depends_on` goes in a circle through {}; remove one link", names.join(", "))))
}

/// The engine's `-backend-config` arguments, written as a map of settings, a file, or a list.
#[derive(Default)]
struct BackendConfig(Vec<String>);

impl<'de> Deserialize<'de> for BackendConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> de::Visitor<'de> for BackendConfig {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a map of backend settings, a file's path, or a list of files and `key=value` items")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(vec![text.to_owned()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.push(item);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut settings: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = settings.next_entry::<String, String>()? {
            self.0.push(format!("{key}={value}"));
        }
        self.0.sort();
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Option<Vec<Entry>>, ConfigError> {
        read_projects("furrow.yaml", text.as_bytes())
    }

    fn only(item: &str) -> Entry {
        read(&format!("projects:\n  - {item}\n")).unwrap().unwrap().remove(0)
    }

    #[test]
    fn the_example_loads_however_it_was_saved() {
        let text = include_str!("../../config/furrow.yaml");
        let entries = read(text).unwrap().unwrap();
        assert!(entries.iter().any(|entry| entry.ephemeral));
        assert_eq!(
            read(&format!("\u{feff}{}", text.replace('\n', " \r\n").replace(": ", ":\u{a0}"))).unwrap().unwrap(),
            entries
        );
    }

    #[test]
    fn a_file_without_projects_leaves_them_to_discovery() {
        for text in ["", "# nothing yet\n", "projects:\n", "{}"] {
            assert_eq!(read(text), Ok(None), "{text:?}");
        }
        assert_eq!(read("projects: []"), Ok(Some(Vec::new())));
    }

    #[test]
    fn defaults_follow_the_kind_of_project() {
        assert_eq!(only("{dir: ./infra/web/}"), Entry::discovered("infra/web"));
        let preview = only("{dir: app, ephemeral: True, approve: 'Auto '}");
        assert_eq!(preview.workspace, "pr-{pr}");
        assert_eq!(
            preview.rules,
            Rules { approve: Approve::Auto, approve_teardown: Approve::Auto, ..Rules::defaults(true) }
        );
    }

    #[test]
    fn a_state_address_for_each_pull_request_needs_no_workspace() {
        let preview =
            only("{dir: app, ephemeral: true, backend_config: {retry_max: 3, address: 'https://s.example/{pr}'}}");
        assert_eq!(preview.workspace, "default");
        assert_eq!(preview.backend_config, ["address=https://s.example/{pr}", "retry_max=3"]);
    }

    #[test]
    fn faults_name_the_line_and_a_remedy() {
        let errors = [
            "  - dir: b\n    ephemerel: true",
            "  - dir: b\n    approve: automatic",
            "  - dir: b\n    ephemeral: true\n    ttl: 3",
            "  - dir: b\n   approve: auto",
            "  - name: b",
            "  - dir: ../b",
            "  - dir: a",
            "  - dir: b\n    ephemeral: true\n    workspace: shared",
            "  - dir: b\n    workspace: pr-{pr}",
            "  - dir: b\n    workspace: -lock=false",
            "  - dir: b\n    ttl: 3d",
            "  - dir: b\n    depends_on: [aa]",
            "  - dir: b\n    depends_on: [c]\n  - dir: c\n    depends_on: [b]",
        ]
        .map(|rest| read(&format!("projects:\n  - dir: a\n{rest}\n")).unwrap_err().to_string());
        insta::assert_snapshot!(errors.join("\n"), @r#"
        furrow.yaml, line 4: unknown key `ephemerel`; did you mean `ephemeral`?
        furrow.yaml, line 4: unknown value `automatic`; use one of: manual, auto
        furrow.yaml, line 5: expected a length of time from 1s to 3650d, such as `90s`, `45m`, `12h` or `3d`
        furrow.yaml, line 4: while parsing a block collection, did not find expected '-' indicator; check the indentation, quotes and brackets there
        furrow.yaml, line 3: the key `dir` is missing; add it
        furrow.yaml, line 3: `dir` leaves the repository; give a path from its root
        furrow.yaml, line 3: two projects are named `a`; give one another `name`
        furrow.yaml, line 3: every pull request would share one state; put `{pr}` in `workspace` or `backend_config`
        furrow.yaml, line 3: only an ephemeral project has a `{pr}`; add `ephemeral: true`
        furrow.yaml, line 3: a workspace's name starts with a letter or digit, and holds only those, `-`, `_`, `.` and `{pr}`
        furrow.yaml, line 3: only an ephemeral project expires; remove `ttl`, or add `ephemeral: true`
        furrow.yaml, line 3: `depends_on` names `aa`, which is no project; did you mean `a`?
        furrow.yaml, line 3: `depends_on` goes in a circle through `b`, `c`; remove one link
        "#);
    }

    #[test]
    fn an_alias_bomb_and_a_huge_file_are_refused() {
        let mut bomb = String::from("projects:\n  - dir: a\n    watch: &w [x, x, x, x, x, x, x, x]\n");
        bomb.push_str(&format!("    var_files: &v [{}]\n", "y,".repeat(50_000)));
        bomb.extend((0..5_000).map(|n| format!("  - {{dir: d{n}, var_files: *v}}\n")));
        assert!(read(&bomb).is_err());
        assert!(read(&"#".repeat(PROJECTS_FILE_LIMIT + 1)).unwrap_err().message.contains("over the limit of 1 MB"));
    }
}
