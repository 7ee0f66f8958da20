//! Reads what a run that is still going has printed, and the secrets that are known by now. Each has its counterpart in
//! [`RunDir::collect`].

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use itertools::Itertools;

use crate::model::{Printed, Stream};
use crate::plan::Secrets;
use crate::runner::host::opened_paths;
use crate::runner::host::settings::HostSettings;
use crate::runner::invocation::Stage;
use crate::runner::job::Job;
use crate::runner::result::credential_files::credentials_in;
use crate::runner::result::sensitive::Scope;
use crate::runner::run_dir::RunDir;
use crate::runner::spec::{RunSpec, Variables};
use crate::runner::steps::variables::{noted_secrets, secrets_of};

/// How much is read from the end of one stream, and of all together.
const STREAM_LIMIT: u64 = 256 << 10;
const TOTAL_LIMIT: u64 = 1 << 20;

/// A pull request's code can write to the event stream, so each read of it is bounded.
pub const EVENTS_AT_ONCE: u64 = 1 << 20;

impl RunDir {
    /// The engine's event stream, from `offset` on.
    pub fn events(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut file = match File::open(self.events_file()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            opened => opened?,
        };
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(offset))?;
        file.take(EVENTS_AT_ONCE).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// In the order of the finished log, and like it without the plan and the state.
    pub fn printed(&self, spec: &RunSpec) -> Vec<Printed> {
        let stages = Job::read(&self.control).into_iter().flat_map(|job| job.steps).map(|step| step.stage);
        let stages = Vec::from_iter(stages.filter(|stage| !stage.is_advisory()).unique_by(Stage::to_string));
        let main = stages.iter().position(|stage| *stage == Stage::Main).unwrap_or(stages.len());
        let (mut all, mut room) = (Vec::new(), TOTAL_LIMIT);
        for (index, stage) in stages.into_iter().enumerate().rev() {
            let text = if index < main { Stream::Before } else { Stream::After };
            let out = match stage {
                Stage::Renew | Stage::Show | Stage::State => None,
                Stage::Main => (!spec.operation.is_state_command()).then_some(Stream::Events),
                Stage::Init => Some(Stream::Init),
                _ => Some(text),
            };
            let is_open = all.is_empty();
            for (extension, stream) in [("err", text)].into_iter().chain(out.map(|out| ("out", out))) {
                let end = end_of(&stage.file(&self.control, extension), room.min(STREAM_LIMIT), is_open);
                if let Some((text, is_cut)) = end.ok().filter(|(text, _)| !text.is_empty()) {
                    room = room.saturating_sub(text.len() as u64);
                    all.push(Printed { stream, text, is_cut, is_open });
                }
            }
        }
        all.reverse();
        all
    }

    /// The credentials that the files of its `read_paths` hold now.
    pub fn secrets_in_files(settings: &HostSettings, variables: &Variables) -> Secrets {
        credentials_in(&opened_paths(settings, variables).read)
    }

    /// What its source declares sensitive, and the variables that its steps have set so far.
    pub fn secrets_so_far(&self, spec: &RunSpec, variables: &Variables) -> Secrets {
        let mut secrets = self.sensitive_values(spec, variables, Scope::Declared);
        noted_secrets(&self.control).iter().for_each(|(name, value)| secrets.merge(&secrets_of(name, value)));
        secrets
    }
}

/// The whole lines in a file's last `limit` bytes, and whether there are earlier ones. Part of a line may hold part of
/// a secret, which no search would find.
fn end_of(path: &Path, limit: u64, is_open: bool) -> io::Result<(String, bool)> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let is_cut = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(limit)))? > 0;
    file.take(limit).read_to_end(&mut bytes)?;
    let mut lines = bytes.split_inclusive(|byte| *byte == b'\n').skip(is_cut.into()).collect_vec();
    lines.pop_if(|last| is_open && !last.ends_with(b"\n"));
    Ok((String::from_utf8_lossy(&lines.concat()).into_owned(), is_cut))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_line_is_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "one\ntwo\nthr").unwrap();
        for (limit, is_open, text, is_cut) in [
            (99, true, "one\ntwo\n", false),
            (99, false, "one\ntwo\nthr", false),
            (9, true, "two\n", true),
            (2, false, "", true),
        ] {
            assert_eq!(end_of(file.path(), limit, is_open).unwrap(), (text.to_owned(), is_cut));
        }
    }
}
