//! The paths that the sandbox allows: system directories, installed programs, `read_paths` and `write_paths`.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::cloud_files;
use super::settings::HostSettings;
use crate::config::SandboxPaths;
use crate::model::Operation;
use crate::runner::files::entries;
use crate::runner::sandbox::Sandbox;
use crate::runner::spec::{RunSpec, Variables};

const SYSTEM: [&str; 18] = [
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/usr",
    "/etc",
    "/opt",
    "/proc",
    "/sys",
    "/snap",
    "/nix/store",
    "/gnu/store",
    // These are often links into /run or /var.
    "/etc/resolv.conf",
    "/etc/ssl/certs",
    "/etc/ssl/ca-bundle.pem",
    "/run/systemd/resolve",
    "/run/nscd",
];
const DEVICES: [&str; 8] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"];
const SHARED_MEMORY: &str = "/dev/shm";
/// Files that usually hold a service's environment, and secrets that a furrow running as root could read.
const PRIVATE: [&str; 12] = [
    "/etc/furrow",
    "/etc/default/furrow",
    "/etc/sysconfig/furrow",
    "/etc/conf.d/furrow",
    "/etc/systemd/system",
    "/etc/environment",
    "/etc/credstore",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
];
const CERTIFICATE_VARIABLES: [&str; 5] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE"];
/// The siblings of a `bin` directory that its programs may need. Its parent may be someone's home, so the rest stays
/// closed.
const BESIDE_BIN: [&str; 11] =
    ["lib", "lib64", "libexec", "share", "ssl", "opt", "Cellar", "platform", "versions", "version", "pyvenv.cfg"];
const SCRIPT_LIMIT: u64 = 64 << 10;

struct Installed {
    seen_at: Instant,
    /// Each after the time at which its entries last changed.
    dirs: Vec<(Option<SystemTime>, PathBuf)>,
    paths: BTreeSet<PathBuf>,
}

/// The run's own files are not included. The runner adds those for each program.
pub fn sandbox(spec: &RunSpec, settings: &HostSettings, variables: &Variables, programs: &[&Path]) -> Sandbox {
    let opened = opened_paths(settings, variables);
    let mut read: BTreeSet<PathBuf> = SYSTEM.iter().map(PathBuf::from).chain(opened.read).collect();
    read.extend(CERTIFICATE_VARIABLES.iter().filter_map(|name| variables.get(name)).flat_map(absolute_paths));
    read.extend(installed_on(variables.get("PATH").unwrap_or_default()));
    programs.iter().for_each(|program| add_wrapped(program, &mut read));
    read.extend(files_of_operator(spec));
    Sandbox {
        mode: settings.sandbox,
        read: read.into_iter().collect(),
        write: DEVICES.iter().map(PathBuf::from).chain(opened.write).collect(),
        shared: vec![SHARED_MEMORY.into()],
        hidden: settings.hidden.clone(),
        hidden_unless_listed: PRIVATE.iter().map(PathBuf::from).chain(settings.hidden_unless_listed.clone()).collect(),
    }
}

/// The `read_paths` and `write_paths` that apply to a run, and the credential files that its variables name.
pub fn opened_paths(settings: &HostSettings, variables: &Variables) -> SandboxPaths {
    let mut paths = settings.paths.clone();
    paths.read.extend(cloud_files::named_by(variables));
    paths
}

/// The files that an operator's command names, such as that of a `state push`.
pub fn files_of_operator(spec: &RunSpec) -> Vec<PathBuf> {
    let Operation::Exec { args, .. } = &spec.operation else { return Vec::new() };
    let values = args.iter().map(|arg| Path::new(arg.strip_prefix("-var-file=").unwrap_or(arg)));
    values.filter(|path| path.is_absolute() && path.is_file()).map(Path::to_owned).collect()
}

fn absolute_paths(list: &str) -> impl Iterator<Item = PathBuf> {
    std::env::split_paths(list).filter(|path| path.is_absolute())
}

/// The programs of a `PATH`, with their libraries. It may hold hundreds of links, so runs that start together share one
/// look at them.
fn installed_on(path: &str) -> BTreeSet<PathBuf> {
    const FRESH_FOR: Duration = Duration::from_secs(2);
    static LAST: Mutex<Option<Installed>> = Mutex::new(None);
    let changed_at = |dir: &Path| dir.metadata().and_then(|it| it.modified()).ok();
    let dirs = Vec::from_iter(absolute_paths(path).map(|dir| (changed_at(&dir), dir)));
    let mut last = LAST.lock();
    last.take_if(|known| known.seen_at.elapsed() > FRESH_FOR || known.dirs != dirs);
    let installed = last.get_or_insert_with(|| {
        let mut paths = BTreeSet::new();
        dirs.iter().for_each(|(_, dir)| add_path_entry(dir, &mut paths));
        Installed { seen_at: Instant::now(), dirs, paths }
    });
    installed.paths.clone()
}

fn add_path_entry(dir: &Path, read: &mut BTreeSet<PathBuf>) {
    // The distribution's symlinks stay within the system directories, and there are hundreds to follow.
    let is_system = |dir: &PathBuf| dir == Path::new("/usr/bin") || dir == Path::new("/usr/sbin");
    let Some(dir) = dir.canonicalize().ok().filter(|dir| !is_system(dir)) else { return };
    add_installation(&dir, read);
    entries(&dir).filter(|entry| entry.is_symlink()).for_each(|link| add_program(&link, read));
    read.insert(dir);
}

/// The engine may be a wrapper script, so the programs that it names are allowed too.
fn add_wrapped(program: &Path, read: &mut BTreeSet<PathBuf>) {
    add_program(program, read);
    let mut script = Vec::new();
    let opened = std::fs::File::open(program).and_then(|file| file.take(SCRIPT_LIMIT).read_to_end(&mut script));
    if opened.is_err() || !script.starts_with(b"#!") {
        return;
    }
    let script = String::from_utf8_lossy(&script);
    let quoted = script.split(['"', '\'']);
    let words = script
        .split(|c: char| c.is_whitespace() || "\"'=;(){}".contains(c))
        .map(|word| word.trim_start_matches(|c| c != '/'));
    for path in words.chain(quoted).map(Path::new).filter(|path| path.is_absolute()) {
        add_program(path, read);
    }
    // As in `"$(dirname "$0")/tofu.real"`.
    let beside = program.canonicalize().ok().and_then(|program| program.parent().map(entries));
    let is_named =
        |path: &PathBuf| path.file_name().is_some_and(|name| script.contains(&format!("/{}", name.display())));
    beside.into_iter().flatten().filter(is_named).for_each(|path| add_program(&path, read));
}

fn add_program(path: &Path, read: &mut BTreeSet<PathBuf>) {
    let Some(program) = path.canonicalize().ok().filter(|program| which::which(program).is_ok()) else { return };
    if let Some(dir) = program.parent().filter(|dir| !read.contains(*dir)) {
        add_installation(dir, read);
    }
    read.insert(program);
}

/// Allows the libraries of the programs in `dir`, if it is a `bin`, `sbin` or version manager's `shims` directory.
fn add_installation(dir: &Path, read: &mut BTreeSet<PathBuf>) {
    let (Some(prefix), Some(name)) = (dir.parent(), dir.file_name().and_then(|name| name.to_str())) else { return };
    match name {
        "shims" => drop(read.insert(prefix.to_owned())),
        "bin" if prefix.join("conda-meta").exists() => drop(read.insert(prefix.to_owned())),
        "bin" | "sbin" => {
            // ~/.local/share is a user's data.
            let parts = BESIDE_BIN.iter().filter(|part| !(prefix.ends_with(".local") && **part == "share"));
            read.extend(parts.map(|part| prefix.join(part)).filter(|part| part.exists()));
        }
        _ => return,
    }
    read.insert(dir.to_owned());
}
