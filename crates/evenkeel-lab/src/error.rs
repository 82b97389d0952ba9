//! What can go wrong in a lab.

use std::io;
use std::path::{Path, PathBuf};

use crate::{BINARIES_VARIABLE, MAX_MEMBERS};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot find this user's home folder")]
    NoHome,

    #[error("there is no lab in {}; `evenkeel lab up` makes one", .0.display())]
    NoLab(PathBuf),
    #[error("{} holds other files and is not a lab; choose an empty or new folder", .0.display())]
    NotALab(PathBuf),
    #[error("the lab in {} has format {found}, and this program reads format {known}", dir.display())]
    Format { dir: PathBuf, found: u32, known: u32 },
    #[error("a lab has 1 to {MAX_MEMBERS} members, not {0}")]
    MemberCount(u8),
    #[error("this lab has {0} members and cannot shrink; use another folder")]
    Shrink(u8),
    #[error(
        "{0} has joined this lab without an agent; give --pull a new member, or use another folder"
    )]
    Pushed(String),
    #[error("cannot give {cluster} its join token")]
    Invitation { cluster: String, source: evenkeel_runtime::Error },
    #[error("this lab has no {name:?}; choose one of {}", known.join(", "))]
    UnknownName { name: String, known: Vec<String> },
    #[error("the lab is down; `evenkeel lab up` starts it")]
    Down,
    #[error("this lab cannot be made as new")]
    Rewind(#[source] Cause),

    #[error(
        "the lab's binaries can be downloaded only on x86-64 Linux; \
         name a folder that holds them with --binaries or {BINARIES_VARIABLE}"
    )]
    NoDownload,
    #[error("{} has no {}", dir.display(), names.join(", "))]
    MissingBinaries { dir: PathBuf, names: Vec<&'static str> },
    #[error("cannot download {url} (to work offline, use --binaries or {BINARIES_VARIABLE})")]
    Download { url: String, source: Cause },

    #[error("no block of loopback ports is free for a new lab")]
    NoPorts,
    #[error("{name} needs port {port}, which another program is using")]
    PortTaken { name: String, port: u16 },
    #[error("cannot make the lab's certificates")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot make a client for {cluster}")]
    Client { cluster: String, source: Cause },
    #[error("cannot {action} in {cluster}")]
    Request { action: &'static str, cluster: String, source: Box<kube::Error> },

    #[error("{name} ended unexpectedly; the end of its log:\n{log}")]
    Exited { name: String, log: String },
    #[error("gave up waiting for {what}; the end of {name}'s log:\n{log}")]
    Timeout { what: String, name: String, log: String },
    #[error("`evenkeel {command}` failed:\n{output}")]
    Command { command: String, output: String },
    #[error("{name} (process {pid}) survived SIGKILL")]
    Unkillable { name: String, pid: u32 },

    #[error("the ready count is unknown: pods in {0} changed while it could not be watched")]
    MeterGap(String),
    #[error("the ready count is unknown: the watches on the members' pods are far behind")]
    MeterBehind,
}

/// For `map_err`: says which action failed on which file.
pub(crate) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::File { action, path: path.to_owned(), source }
}
