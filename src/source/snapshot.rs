//! Packs the part of a tree that a run needs, so that the run needs no mirror.

use anyhow::Result;
use tar::{Builder, EntryType, Header};

use super::Mirror;
use super::tree::Tree;
use crate::model::{Checkout, SOURCE_LIMIT, SOURCE_MTIME};

impl Mirror {
    /// A tar archive of the files exactly as committed, without symlinks that leave the repository.
    /// `None` if it would be over [`SOURCE_LIMIT`].
    pub fn snapshot(&self, checkout: &Checkout) -> Result<Option<Vec<u8>>> {
        let tree = Tree::read(&self.git, &checkout.tree, &checkout.paths)?;
        let files: Vec<_> =
            tree.files.iter().filter(|(path, node)| node.link.is_none() || tree.resolve("", path).is_some()).collect();
        let ids: Vec<_> = files.iter().map(|(_, node)| &node.id).collect();
        let mut archive = Builder::new(Vec::new());
        let mut total = 0;
        self.git.each_blob(&ids, |index, size, blob| {
            let (path, node) = files[index];
            let mut header = Header::new_gnu();
            header.set_mtime(SOURCE_MTIME);
            header.set_mode(if node.executable { 0o755 } else { 0o644 });
            header.set_size(if node.link.is_some() { 0 } else { size });
            total += size;
            match &node.link {
                _ if total > SOURCE_LIMIT => {}
                None => archive.append_data(&mut header, path, blob)?,
                Some(target) => {
                    header.set_entry_type(EntryType::Symlink);
                    archive.append_link(&mut header, path, target)?;
                }
            }
            Ok(())
        })?;
        Ok((total <= SOURCE_LIMIT).then_some(archive.into_inner()?))
    }
}
