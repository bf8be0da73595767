//! Runs a command that the config names, such as one that prints a token, and stops it if it takes too long.
//!
//! No error shows what the command printed, or any argument after its name, since either may be a secret.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::time::human;

const POLL: Duration = Duration::from_millis(2);

#[derive(Clone, Debug)]
pub struct Program {
    /// The command's name, and then its arguments. Never empty.
    pub arguments: Vec<String>,
    /// The folder that it runs in.
    pub folder: PathBuf,
}

impl Program {
    pub fn name(&self) -> &str {
        &self.arguments[0]
    }

    /// Returns the first `max_output` bytes that it prints. With a `max_output` of 0, all that it prints is discarded.
    pub fn run(
        &self,
        input: Stdio,
        max_output: u64,
        time_limit: Duration,
        is_aborted: &AtomicBool,
    ) -> Result<Vec<u8>, String> {
        let mut child = Command::new(self.name())
            .args(&self.arguments[1..])
            .current_dir(&self.folder)
            .stdin(input)
            .stdout(if max_output == 0 { Stdio::null() } else { Stdio::piped() })
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| format!("could not be started: {error}"))?;
        let stdout = child.stdout.take();
        let reader = thread::spawn(move || -> io::Result<Vec<u8>> {
            let mut bytes = Vec::new();
            if let Some(stdout) = stdout {
                stdout.take(max_output).read_to_end(&mut bytes)?;
            }
            Ok(bytes)
        });

        let started = Instant::now();
        while started.elapsed() < time_limit && !is_aborted.load(Ordering::Relaxed) {
            match child.try_wait().map_err(|error| format!("could not be waited for: {error}"))? {
                Some(status) if !status.success() => return Err(format!("failed ({status})")),
                Some(_) if reader.is_finished() => {
                    let bytes = reader.join().expect("reading does not panic");
                    return bytes.map_err(|error| format!("could not be read: {error}"));
                }
                _ => thread::sleep(POLL),
            }
        }
        // It may have ended by itself in the meantime.
        let _ = child.kill().and_then(|()| child.wait());
        Err(format!("did not finish within {}", human(time_limit)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_hangs_is_stopped() {
        let program = Program { arguments: vec!["sleep".into(), "600".into()], folder: ".".into() };
        let result = program.run(Stdio::null(), 100, Duration::from_millis(20), &AtomicBool::new(false));
        assert!(result.unwrap_err().starts_with("did not finish within"));
    }
}
