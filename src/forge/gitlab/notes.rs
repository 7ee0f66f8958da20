//! GitLab's comments, which it calls notes, and the quick actions that must not run in furrow's.

use super::wire;
use crate::forge::Result;
use crate::forge::rest::Rest;
use crate::model::Thread;

/// Includes system notes, such as "approved this merge request".
pub async fn all(project: &Rest, thread: Thread) -> Result<Vec<wire::Note>> {
    project.list(&format!("{}?order_by=created_at&sort=asc", path(thread))).await
}

pub fn path(thread: Thread) -> String {
    match thread {
        Thread::Pull(number) => format!("/merge_requests/{number}/notes"),
        Thread::Issue(number) => format!("/issues/{number}/notes"),
    }
}

/// GitLab runs a line such as `/merge` with the writer's rights, after deleting every carriage return. Versions differ
/// on what counts as a code block, so no line at all may start with a slash.
pub fn escape_quick_actions(text: &str) -> String {
    let text = text.replace('\r', "").replace("\n/", "\n /");
    if text.starts_with('/') {
        // A space would do, but GitLab may trim one at the very start.
        format!("\\{text}")
    } else {
        text
    }
}
