//! What a run may see and do: the sandbox, steps, engines, backends and private modules.

mod backends;
mod credentials;
mod deaths;
mod empty_states;
mod endings;
mod kept;
mod landlock;
mod modules;
mod providers;
mod sandbox;
mod steps;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::world::shared_with_runs;

const PROVIDER: &str = "example.com/demo/external";
pub const REQUIRES_EXTERNAL: &str =
    "terraform {\n required_providers {\n  external = { source = \"example.com/demo/external\" }\n }\n}\n";

/// A directory outside furrow's installation, for a test's own tools and notes.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(tempfile::tempdir_in(shared_with_runs()).unwrap());
        std::fs::create_dir(scratch.path("notes")).unwrap();
        // A pod has another user.
        std::fs::set_permissions(scratch.path("notes"), std::fs::Permissions::from_mode(0o777)).unwrap();
        scratch
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Writes a file that may be run, and returns its path.
    pub fn write(&self, name: &str, text: &str) -> String {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        self.path(name)
    }

    /// The line of the server file that lets runs leave notes.
    pub fn opened(&self) -> String {
        format!("write_paths = [{:?}]\n", self.path("notes"))
    }

    pub fn note(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(&format!("notes/{name}"))).unwrap_or_default()
    }

    /// Stands in front of an engine without `exec`, and notes each command in `calls`.
    fn wrapper(&self, engine: &str) -> String {
        let (real, calls) = (on_path(engine).canonicalize().unwrap(), self.path("notes/calls"));
        self.write(&format!("wrappers/{engine}"), &format!("#!/bin/sh\necho \"$1\" >> {calls}\n{real:?} \"$@\"\n"))
    }

    /// The commands since the last look.
    fn calls(&self) -> String {
        let calls = Vec::from_iter(self.note("calls").lines().filter(|call| *call != "version")).join(" ");
        self.write("notes/calls", "");
        calls
    }

    /// A mirror with the `external` provider, from which it is unpacked as from a registry. Returns
    /// the engine's configuration file and the archive.
    pub fn mirror(&self) -> (String, PathBuf) {
        let machine = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let archive =
            self.write(&format!("mirror/{PROVIDER}/terraform-provider-external_1.0.0_linux_{machine}.zip"), "");
        let zip = "import sys, zipfile\nwith zipfile.ZipFile(sys.argv[1], 'w') as z: z.write(sys.argv[2], sys.argv[3])";
        let mut python = std::process::Command::new("python3");
        python.args(["-c", zip, &archive]).arg(on_path("terraform-provider-external"));
        assert!(python.arg("terraform-provider-external_v1.0.0").status().unwrap().success());
        let settings =
            format!("provider_installation {{\n filesystem_mirror {{\n  path = {:?}\n }}\n}}\n", self.path("mirror"));
        (self.write("engine.tfrc", &settings), archive.into())
    }
}

pub fn on_path(program: &str) -> PathBuf {
    let dirs = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&dirs).map(|dir| dir.join(program)).find(|path| path.exists());
    found.unwrap_or_else(|| panic!("{program} is not on PATH; scripts/test gets it"))
}

pub fn provisioned(name: &str, command: &str) -> String {
    format!(
        "resource \"terraform_data\" \"{name}\" {{\n provisioner \"local-exec\" {{\n  command = {command:?}\n }}\n}}\n"
    )
}

pub fn plain(name: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{}}\n")
}

pub fn find(dir: &Path, name: &str) -> Vec<String> {
    let found = std::process::Command::new("find").arg(dir).args(["-name", name]).output().unwrap();
    String::from_utf8(found.stdout).unwrap().lines().map(str::to_owned).collect()
}
