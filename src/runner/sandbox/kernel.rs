//! The system calls that only Linux has. Elsewhere they do nothing.

#[cfg(not(target_os = "linux"))]
pub use elsewhere::*;
#[cfg(target_os = "linux")]
pub use linux::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Right {
    Read,
    Write,
    /// As `Write`, without listing.
    Share,
    List,
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::path::PathBuf;

    use landlock::{
        ABI, Access, AccessFs, LandlockStatus, RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
        path_beneath_rules,
    };
    use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

    use super::Right;

    const NEWEST: ABI = ABI::V9;

    pub struct Ruleset(RulesetCreated);

    impl Ruleset {
        pub fn new(rules: Vec<(PathBuf, Right)>) -> anyhow::Result<Self> {
            let handled = landlock::Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?;
            let mut ruleset = handled.scope(Scope::from_all(NEWEST))?.create()?;
            let write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
            for (path, right) in rules {
                let access = match right {
                    Right::Read => AccessFs::from_read(NEWEST) | AccessFs::ResolveUnix,
                    Right::Write => write,
                    Right::Share => write & !AccessFs::ReadDir,
                    Right::List => AccessFs::ReadDir.into(),
                };
                ruleset = ruleset.add_rules(path_beneath_rules([path], access))?;
            }
            Ok(Self(ruleset))
        }

        pub fn try_clone(&self) -> io::Result<Self> {
            self.0.try_clone().map(Self)
        }

        /// Restricts the calling thread, and everything that it starts, permanently.
        pub fn enter(self) -> io::Result<()> {
            // Root's other capabilities can bypass Landlock, for example to read a process's environment.
            let retained = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
            let mut sets = capabilities(None)?;
            for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
                *set &= retained;
            }
            set_capabilities(None, sets)?;
            self.0.restrict_self().map(drop).map_err(|_| io::Error::last_os_error())
        }
    }

    /// The Landlock ABI version in effect. 0 if the kernel has none.
    pub fn version() -> u8 {
        let status = std::thread::spawn(|| Ruleset::new(Vec::new()).ok()?.0.restrict_self().ok()).join();
        match status.ok().flatten().map(|status| status.landlock) {
            Some(LandlockStatus::Available { effective_abi, .. }) => effective_abi as u8,
            _ => 0,
        }
    }

    /// Preallocates space without changing the file's size, if the file system supports it.
    pub fn allocate(file: &std::fs::File, bytes: u64) -> io::Result<()> {
        match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, bytes) {
            Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
            result => Ok(result?),
        }
    }

    /// Makes this process the parent of each descendant that loses its own.
    pub fn adopt_orphans() -> io::Result<()> {
        Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    pub struct Ruleset;

    impl Ruleset {
        pub fn new(_: Vec<(std::path::PathBuf, super::Right)>) -> anyhow::Result<Self> {
            Ok(Self)
        }

        pub fn try_clone(&self) -> std::io::Result<Self> {
            Ok(Self)
        }

        pub fn enter(self) -> std::io::Result<()> {
            Ok(())
        }
    }

    pub fn version() -> u8 {
        0
    }

    pub fn allocate(_: &std::fs::File, _: u64) -> std::io::Result<()> {
        Ok(())
    }

    pub fn adopt_orphans() -> std::io::Result<()> {
        Ok(())
    }
}
