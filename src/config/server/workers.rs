//! How many runs the service's own machine can take at once.

use std::fs::read_to_string;
use std::num::NonZeroUsize;
use std::path::Path;

/// For the engine and a provider as large as AWS's. docs/performance.md has the measurement.
const MEMORY_OF_A_RUN: u64 = 1 << 30;
const CGROUPS: &str = "/sys/fs/cgroup";

pub fn usual_workers() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let memory = memory_limit(&|path| read_to_string(path).ok());
    cores.min(memory.map_or(cores, |bytes| (bytes / MEMORY_OF_A_RUN) as usize)).max(1)
}

/// The least of the machine's memory, and the limits of this process's cgroup and of those above it. A container may
/// have its own cgroup at the top, whatever path the kernel gives.
fn memory_limit(read: &dyn Fn(&Path) -> Option<String>) -> Option<u64> {
    let meminfo = read(Path::new("/proc/meminfo"))?;
    let total = meminfo.lines().find_map(|line| line.strip_prefix("MemTotal:")?.strip_suffix("kB"))?;
    let mut limits = vec![total.trim().parse::<u64>().ok()? << 10];
    for line in read(Path::new("/proc/self/cgroup")).unwrap_or_default().lines() {
        let (top, file, own) = match Vec::from_iter(line.splitn(3, ':'))[..] {
            [_, "", own] => (Path::new(CGROUPS).to_owned(), "memory.max", own),
            [_, "memory", own] => (Path::new(CGROUPS).join("memory"), "memory.limit_in_bytes", own),
            _ => continue,
        };
        let groups = Path::new(own.trim_start_matches('/')).ancestors();
        limits.extend(groups.filter_map(|group| read(&top.join(group).join(file))?.trim().parse::<u64>().ok()));
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_counts() {
        for (own, limits, expected) in [
            ("0::/", &[("memory.max", "max\n")][..], 8192),
            ("0::/", &[("memory.max", "3000\n")], 3000),
            ("0::/a/b", &[("a/b/memory.max", "max\n"), ("a/memory.max", "2000\n"), ("c/memory.max", "1\n")], 2000),
            ("5:cpu:/\n4:memory:/docker/1\n0::/", &[("memory/memory.limit_in_bytes", "1000\n")], 1000),
            ("4:memory:/", &[("memory/memory.limit_in_bytes", "9223372036854771712\n")], 8192),
        ] {
            let read = |path: &Path| match path.to_str()? {
                "/proc/meminfo" => Some("MemTotal:       8 kB\nMemFree: 1 kB\n".to_owned()),
                "/proc/self/cgroup" => Some(own.to_owned()),
                _ => Some(limits.iter().find(|(file, _)| Path::new(CGROUPS).join(file) == path)?.1.to_owned()),
            };
            assert_eq!(memory_limit(&read), Some(expected), "{own}");
        }
    }
}
