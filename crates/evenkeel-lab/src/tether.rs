//! Ties a lab's life to the process that started it.
//!
//! A small keeper process owns the lab's temporary folder and reads a pipe from the starter. The
//! system closes that pipe however the starter ends, even by SIGKILL, and the keeper then cleans up.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::error::{Error, Result, cannot};
use crate::parts::folder::Folder;
use crate::process::{self, Process};

/// The starter's end. Dropping it returns once the lab and its folder are gone.
pub(crate) struct Tether(Child);

impl Tether {
    /// Starts a keeper, and returns the empty folder that it made.
    pub(crate) fn new(program: &Path) -> Result<(Self, PathBuf)> {
        let mut command = Command::new(program);
        command.args(["lab", "tether"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        // In a group of its own, Ctrl-C does not reach it.
        let mut tether = Self(command.process_group(0).spawn().map_err(cannot("run", program))?);

        let mut dir = Vec::new();
        if let Some(stdout) = tether.0.stdout.take() {
            BufReader::new(stdout).read_until(0, &mut dir).map_err(cannot("hear from", program))?;
        }
        if dir.pop() != Some(0) {
            let output = "it made no temporary folder".into();
            return Err(Error::Command { command: "lab tether".into(), output });
        }
        Ok((tether, OsString::from_vec(dir).into()))
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        // This closes the pipe before it waits.
        let _ = self.0.wait();
    }
}

/// The keeper's whole life. It removes no folder but the one that it makes.
pub fn keep() -> Result<()> {
    let dir = tempfile::Builder::new().prefix("evenkeel-lab-").tempdir();
    let dir = dir.map_err(cannot("create a folder in", &std::env::temp_dir()))?;
    let path = dir.path().to_owned();

    let mut stdout = io::stdout();
    let told = stdout.write_all(&[path.as_os_str().as_bytes(), &[0]].concat());
    // An error on either pipe means the same as its end: the starter is gone.
    let _ = told
        .and_then(|()| stdout.flush())
        .and_then(|()| io::copy(&mut io::stdin(), &mut io::sink()));

    process::kill(&Process::all(&Folder::open(&path)?))?;
    dir.close().map_err(cannot("remove", &path))
}
