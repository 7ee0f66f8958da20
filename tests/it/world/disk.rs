//! A small, real file system under `data_dir`, which a test can fill. `scripts/test --disk` gives the right to mount one.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::process::Command;

use super::World;

pub struct Disk(PathBuf);

impl Disk {
    /// Starts the service anew on an empty one.
    pub async fn under(world: &World) -> Self {
        world.service.wipe().await;
        let dir = world.service.data_dir();
        std::fs::create_dir(&dir).unwrap();
        let mount = Command::new("mount").args(["-t", "tmpfs", "-o", "size=128m,mode=700", "tmpfs"]).arg(&dir).status();
        assert!(mount.unwrap().success(), "run this with scripts/test --disk");
        world.restart().await;
        Self(dir)
    }

    /// Leaves so many bytes free.
    pub fn fill_but(&self, bytes: u64) {
        let mut filler = File::options().create(true).append(true).open(self.0.join("filler")).unwrap();
        std::io::copy(&mut std::io::repeat(0).take(u64::MAX), &mut filler).unwrap_err();
        filler.set_len(filler.metadata().unwrap().len().saturating_sub(bytes)).unwrap();
    }

    pub fn clear(&self) {
        std::fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.0).status().ok();
    }
}
