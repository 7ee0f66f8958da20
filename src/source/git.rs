//! Runs git on one bare repository.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Output, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::model::Sha;

/// The first version with `merge-tree --write-tree`.
const OLDEST: (u32, u32) = (2, 38);

/// The usual variables for certificates, and git's names for them. A git that is built with GnuTLS, as Debian's is, reads
/// only its own.
pub const CERTIFICATE_VARIABLES: [(&str, &str); 2] =
    [("SSL_CERT_FILE", "GIT_SSL_CAINFO"), ("SSL_CERT_DIR", "GIT_SSL_CAPATH")];

/// Otherwise git holds a file of up to 512 MB in memory, and maps a whole pack.
const SMALL_MEMORY: [&str; 3] = ["core.bigFileThreshold=8m", "core.packedGitWindowSize=8m", "core.packedGitLimit=64m"];

pub fn check_version() -> Result<()> {
    let (major, minor) = OLDEST;
    let remedy = || format!("install git {major}.{minor} or newer, and put it on PATH");
    let output = Command::new("git").arg("--version").output().with_context(remedy)?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse::<u32>().ok());
    ensure!(numbers.next().zip(numbers.next()) >= Some(OLDEST), "found {}; {}", text.trim(), remedy());
    Ok(())
}

pub(super) struct Git {
    pub dir: PathBuf,
}

impl Git {
    /// A git command that inherits the machine's proxy and certificate settings, and no git configuration.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        let inherited = std::env::vars_os().filter(|(name, _)| {
            let name = name.to_string_lossy().to_uppercase();
            name == "PATH"
                || name.ends_with("_PROXY")
                || name.starts_with("SSL_CERT_")
                || name.starts_with("GIT_SSL_CA")
        });
        // These win over git's own, so that it trusts the forge exactly if the API client does.
        let certificates =
            CERTIFICATE_VARIABLES.iter().filter_map(|(usual, own)| Some((own, std::env::var_os(usual)?)));
        command.env_clear().envs(inherited).envs(certificates).env("GIT_DIR", &self.dir).envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_ALLOW_PROTOCOL", "http:https"),
            ("GIT_HTTP_LOW_SPEED_LIMIT", "1"),
            ("GIT_HTTP_LOW_SPEED_TIME", "120"),
        ]);
        command.args(SMALL_MEMORY.iter().flat_map(|setting| ["-c", setting]));
        command.args(args).stdin(Stdio::null());
        command
    }

    pub fn output(&self, args: &[&str]) -> Result<Output> {
        self.command(args).output().context("cannot start git")
    }

    /// Creates the bare repository, without hooks. Safe to repeat.
    pub fn init(&self) -> Result<()> {
        self.run(&["init", "--quiet", "--bare", "--template="]).map(drop)
    }

    /// Standard output of a command that must succeed.
    pub fn run(&self, args: &[&str]) -> Result<Vec<u8>> {
        stdout(args[0], &mut self.command(args))
    }
}

/// Reads one object after another from one git process, which starts when it is first needed.
pub(super) struct Objects<'a> {
    git: &'a Git,
    process: Option<(Child, ChildStdin, BufReader<ChildStdout>)>,
}

impl<'a> Objects<'a> {
    pub fn new(git: &'a Git) -> Self {
        Self { git, process: None }
    }

    /// The object's id, and its bytes cut one byte past `limit`.
    pub fn read(&mut self, name: &str, limit: usize) -> Result<(Sha, Vec<u8>)> {
        let mut bytes = Vec::new();
        let id = self.stream(name, |_, object| {
            Ok(object.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes).map(drop)?)
        })?;
        Ok((id, bytes))
    }

    /// Hands `take` the object's size and bytes, which it may leave unread. Returns the object's id.
    pub fn stream(&mut self, name: &str, take: impl FnOnce(u64, &mut dyn Read) -> Result<()>) -> Result<Sha> {
        let (_, input, output) = match &mut self.process {
            Some(process) => process,
            none => {
                let mut command = self.git.command(&["cat-file", "--batch"]);
                let mut child =
                    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot start git")?;
                let (input, output) = child.stdin.take().zip(child.stdout.take()).context("git has no pipes")?;
                none.insert((child, input, BufReader::new(output)))
            }
        };
        input.write_all(format!("{name}\n").as_bytes())?;
        next_object(output, name, take)
    }
}

impl Drop for Objects<'_> {
    fn drop(&mut self) {
        if let Some((mut child, input, output)) = self.process.take() {
            drop((input, output));
            child.wait().ok();
        }
    }
}

/// Reads one answer of `cat-file --batch`, and returns the object's id.
fn next_object(
    output: &mut impl BufRead,
    name: &str,
    take: impl FnOnce(u64, &mut dyn Read) -> Result<()>,
) -> Result<Sha> {
    let mut header = String::new();
    ensure!(output.read_line(&mut header)? > 0, "git cat-file exited before returning the object {name}");
    let [id, _, size] = header.split_whitespace().collect::<Vec<_>>()[..] else {
        bail!("the mirror lacks the object {name}");
    };
    let size = size.parse()?;
    let mut object = ExactReader(output.by_ref().take(size));
    take(size, &mut object)?;
    io::copy(&mut object, &mut io::sink())?;
    output.read_exact(&mut [0])?;
    Ok(id.parse()?)
}

/// An object's bytes. If git dies halfway, that is an error and not a shorter file.
struct ExactReader<R>(io::Take<R>);

impl<R: Read> Read for ExactReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => {
                Err(io::Error::new(io::ErrorKind::UnexpectedEof, "git cat-file ended in the middle of an object"))
            }
            count => Ok(count),
        }
    }
}

/// Runs a git command that must succeed. `name` is its subcommand, for errors.
pub(super) fn stdout(name: &str, command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().context("cannot start git; install it, and put it on PATH")?;
    ensure!(output.status.success(), failure(name, &output));
    Ok(output.stdout)
}

pub(super) fn failure(name: &str, output: &Output) -> anyhow::Error {
    match String::from_utf8_lossy(&output.stderr).trim() {
        "" => anyhow!("git {name} failed with {}", output.status),
        said => anyhow!("git {name} failed: {said}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_is_cut_short_is_never_handed_on() {
        let answer = format!("{} blob 10\nhalf", "a".repeat(40));
        let result = next_object(&mut answer.as_bytes(), "a", |_, object| {
            let text = io::read_to_string(object)?;
            panic!("{text:?} was taken for the whole file")
        });
        assert!(result.unwrap_err().to_string().contains("in the middle of an object"));
    }
}
