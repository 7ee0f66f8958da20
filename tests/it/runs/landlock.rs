//! A machine without Landlock, as a container's seccomp profile makes one.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::plain;
use crate::hosts::Kind;
use crate::world::{World, has};

/// Answers `landlock_create_ruleset` as a kernel that lacks it does.
fn hide_landlock(command: &mut Command) {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, libc::SYS_landlock_create_ruleset as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let install = move || {
        rustix::thread::set_no_new_privs(true)?;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        // SAFETY: the program outlives the call.
        match unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        }
    };
    // SAFETY: it only makes system calls.
    unsafe { command.pre_exec(install) };
}

#[tokio::test]
async fn nothing_runs_there_unless_the_sandbox_is_turned_off() {
    let world = World::start(Kind::GitHub, &[]).await;
    world.open("a", &[("prod/main.tf", &plain("a"))]).await.apply().await;
    world.at_rest().await;
    world.service.kill();
    let run = async |args: &str| {
        let mut command = world.service.command(&args.split(' ').collect::<Vec<_>>());
        hide_landlock(&mut command);
        let output = tokio::process::Command::from(command).output().await.unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    for args in ["serve", "doctor", "envs exec prod -- state list", "envs destroy prod --yes"] {
        let (succeeded, said) = run(args).await;
        assert!(!succeeded, "{args}");
        has(&said, &["has no Landlock", "Linux 6.2", "`sandbox = \"off\"`"]);
    }
    world.service.reconfigure("workers = 2", "workers = 2\nsandbox = \"off\"");
    assert_eq!(run("envs exec prod -- state list").await, (true, "terraform_data.a\n".to_owned()));
}
