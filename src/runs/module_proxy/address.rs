//! Reads a module's `source` as the engines do, as far as it names a repository on one forge.

use reqwest::Url;

#[derive(Debug, PartialEq, Eq)]
pub struct GitSource {
    /// In lower case.
    pub repo: String,
    /// A branch, a tag or a commit.
    pub reference: String,
    pub dir: String,
}

impl GitSource {
    /// `None` for a registry's module, an archive, or a repository on another host.
    pub fn on_forge(forge: &Url, source: &str) -> Option<Self> {
        let (address, query) = source.split_once('?').unwrap_or((source, ""));
        let (address, is_git) = address.strip_prefix("git::").map_or((address, false), |address| (address, true));
        let (host, web) = (forge.host_str()?, forge.as_str().split_once("://")?.1.trim_end_matches('/'));
        let path = match address.split_once("://") {
            Some(("http" | "https", rest)) if is_git => rest.strip_prefix(web)?.strip_prefix('/')?.to_owned(),
            Some(("ssh", rest)) => {
                let (authority, path) = rest.split_once('@')?.1.split_once('/')?;
                (authority.split(':').next() == Some(host)).then(|| path.to_owned())?
            }
            Some(_) => return None,
            None => match address.split_once('@') {
                Some((_, rest)) => rest.strip_prefix(host)?.strip_prefix(':')?.trim_start_matches('/').to_owned(),
                None => shorthand(host, address)?,
            },
        };
        let (repo, dir) = path.split_once("//").unwrap_or((&path, ""));
        let repo = repo.trim_end_matches('/');
        let repo = repo.strip_suffix(".git").unwrap_or(repo);
        let reference = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "ref");
        let reference = reference.map_or("HEAD".to_owned(), |(_, name)| name.into_owned());
        // git would read a ref with `:` or `*` as a refspec.
        (is_repo_path(repo) && !reference.contains([':', '*'])).then(|| Self {
            repo: repo.to_lowercase(),
            reference,
            dir: dir.to_owned(),
        })
    }
}

pub fn is_repo_path(path: &str) -> bool {
    path.split('/').all(|part| {
        !matches!(part, "" | "." | ".." | "-") && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    })
}

/// Expands `github.com/OWNER/NAME/DIR` and its `gitlab.com` form, the two shorthands that the engines know.
fn shorthand(host: &str, address: &str) -> Option<String> {
    let path = address.strip_prefix(host)?.strip_prefix('/').filter(|_| matches!(host, "github.com" | "gitlab.com"))?;
    Some(match path.splitn(3, '/').collect::<Vec<_>>()[..] {
        [owner, name, dir] if !path.contains("//") && !path.ends_with(".git") => format!("{owner}/{name}//{dir}"),
        _ => path.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_git_source_on_this_forge_names_a_repository() {
        let read = |forge: &str, source| {
            let found = GitSource::on_forge(&forge.parse().unwrap(), source)?;
            Some(format!("{} {} {}", found.repo, found.reference, found.dir))
        };
        for (source, expected) in [
            ("git::https://github.com/Acme/M.git", Some("acme/m HEAD ")),
            ("git::https://github.com/acme/m//a/b?depth=1&ref=v1%2B2", Some("acme/m v1+2 a/b")),
            ("git::ssh://git@github.com:2222/acme/m.git//a", Some("acme/m HEAD a")),
            ("git@github.com:acme/m.git?ref=main", Some("acme/m main ")),
            ("github.com/acme/m//a", Some("acme/m HEAD a")),
            ("github.com/acme/m/a/b", Some("acme/m HEAD a/b")),
            ("acme/m/aws", None),
            ("https://github.com/acme/m/archive.zip", None),
            ("git::https://github.com.example.com/acme/m.git", None),
            ("git::https://example.com/github.com/acme/m.git", None),
            ("git@github.company:acme/m.git", None),
            ("git::https://github.com/acme/../other/m.git", None),
            ("git::https://github.com/acme/m.git?ref=refs/*:refs/*", None),
        ] {
            assert_eq!(read("https://github.com", source).as_deref(), expected, "{source}");
        }
        let nested = read("https://example.com/gitlab", "git::https://example.com/gitlab/acme/team/m.git");
        assert_eq!(nested.unwrap(), "acme/team/m HEAD ");
    }
}
