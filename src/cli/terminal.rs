//! Standard output, which may be a terminal, a pipe or closed.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};

use anyhow::Result;

/// Writes to standard output. A closed pipe, as after `| head`, is not an error.
pub(super) fn print(text: impl AsRef<[u8]>) -> Result<()> {
    match std::io::stdout().write_all(text.as_ref()).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub(super) fn wants_colour() -> bool {
    std::io::stdout().is_terminal() && allows_colour(std::env::var_os)
}

fn allows_colour(variable: impl Fn(&'static str) -> Option<OsString>) -> bool {
    variable("NO_COLOR").is_none_or(|value| value.is_empty()) && variable("TERM").is_none_or(|term| term != "dumb")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_environment_can_turn_colour_off() {
        for (name, value, colour) in
            [("NO_COLOR", "1", false), ("NO_COLOR", "", true), ("TERM", "dumb", false), ("TERM", "xterm", true)]
        {
            assert_eq!(super::allows_colour(|asked| (asked == name).then(|| value.into())), colour, "{name}={value}");
        }
    }
}
