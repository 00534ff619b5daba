//! What a command costs.

use std::process::{Command, Stdio};
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_megabytes: f64,
}

/// Runs a command with its output thrown away. Status 3, for something unsupported, counts as a result.
#[expect(clippy::zombie_processes, reason = "`wait4` waits, and tells what the child used")]
pub fn measure(command: &mut Command) -> Cost {
    let start = Instant::now();
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("the command starts");
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, and both pointers are to live locals.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert!(libc::wait4(child.id() as i32, &mut status, 0, &mut usage) > 0);
        usage
    };
    assert!(libc::WIFEXITED(status) && matches!(libc::WEXITSTATUS(status), 0 | 3), "{command:?} failed");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Cost {
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        wall_seconds: start.elapsed().as_secs_f64(),
        peak_megabytes: usage.ru_maxrss as f64 / 1024.0,
    }
}

/// The median cost of each command. They take turns, so that a busy spell slows them all.
pub fn compare<const N: usize>(rounds: usize, mut commands: [Command; N]) -> [Cost; N] {
    let rounds: Vec<_> = (0..rounds).map(|_| commands.each_mut().map(measure)).collect();
    std::array::from_fn(|index| {
        let median = |part: fn(&Cost) -> f64| {
            let mut values: Vec<_> = rounds.iter().map(|round| part(&round[index])).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Cost {
            cpu_seconds: median(|cost| cost.cpu_seconds),
            wall_seconds: median(|cost| cost.wall_seconds),
            peak_megabytes: median(|cost| cost.peak_megabytes),
        }
    })
}
