//! A lab's folder: where its files are, and the state that outlives its processes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, cannot};
use crate::parts::ports::Ports;

pub(crate) const FORMAT: u32 = 1;
/// The lab's own copy, which the user's `kubectl config use-context` cannot redirect.
pub(crate) const OWN_KUBECONFIG: &str = "pki/kubeconfig";
const STATE: &str = "lab.json";
const LOG_TAIL_BYTES: u64 = 32 << 10;

/// Where a lab lives unless the user names a folder.
pub fn default_dir() -> Result<PathBuf> {
    let base = dirs::state_dir().or_else(dirs::data_local_dir).ok_or(Error::NoHome)?;
    Ok(base.join("evenkeel").join("lab"))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct State {
    pub(crate) format: u32,
    pub(crate) members: u8,
    pub(crate) bare: bool,
    pub(crate) ports: Ports,
    pub(crate) binaries: PathBuf,
    /// For the clusters that run another version.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) own_binaries: BTreeMap<String, PathBuf>,
    pub(crate) program: PathBuf,
    pub(crate) run_flags: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) spare_cpu: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) hub_memory: Option<u64>,
    /// The numbers of the members that join through an agent.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) pulled: BTreeSet<u8>,
}

/// Holds a canonical path.
#[derive(Clone, Debug)]
pub(crate) struct Folder(PathBuf);

impl Folder {
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        match dir.canonicalize() {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::NoLab(dir.to_owned())),
            found => found.map(Self).map_err(cannot("open", dir)),
        }
    }

    pub(crate) fn create(dir: &Path) -> Result<Self> {
        create_private_dir(dir)?;
        Self::open(dir)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    /// The lab's state, or `None` in an empty folder.
    pub(crate) fn state(&self) -> Result<Option<State>> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let path = self.0.join(STATE);
        match read_json(&path)? {
            Some(Header { format: FORMAT }) => read_json(&path),
            Some(Header { format: found }) => {
                Err(Error::Format { dir: self.0.clone(), found, known: FORMAT })
            }
            None => match self.0.read_dir().map_err(cannot("read", &self.0))?.next() {
                Some(_) => Err(Error::NotALab(self.0.clone())),
                None => Ok(None),
            },
        }
    }

    pub(crate) fn save(&self, state: &State) -> Result<()> {
        write_json(&self.0.join(STATE), state)
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.0.join("kubeconfig")
    }

    pub(crate) fn own_kubeconfig(&self) -> PathBuf {
        self.0.join(OWN_KUBECONFIG)
    }

    pub(crate) fn kubectl(&self) -> PathBuf {
        self.0.join("bin/kubectl")
    }

    pub(crate) fn pki(&self, authority: &str) -> PathBuf {
        self.0.join("pki").join(authority)
    }

    pub(crate) fn process_records(&self) -> PathBuf {
        self.0.join("processes")
    }

    pub(crate) fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub(crate) fn log(&self, name: &str) -> PathBuf {
        self.logs().join(format!("{name}.log"))
    }

    /// What running servers need. A launch writes the rest again.
    pub(crate) fn lasting(&self) -> [PathBuf; 5] {
        let inside = |name| self.0.join(name);
        [inside(STATE), inside("etcd"), inside("pki"), self.process_records(), self.logs()]
    }

    /// The last `lines` of a process's log, indented for an error message.
    pub(crate) fn log_tail(&self, name: &str, lines: usize) -> String {
        let read = || -> io::Result<Vec<u8>> {
            let mut file = File::open(self.log(name))?;
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES)))?;
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let bytes = read().unwrap_or_else(|error| format!("(no log: {error})").into_bytes());
        let text = String::from_utf8_lossy(&bytes);
        let mut tail: Vec<_> = text.lines().rev().take(lines).map(|l| format!("  {l}")).collect();
        tail.reverse();
        tail.join("\n")
    }
}

/// Waits for sole use of a folder, which lasts until the returned file is dropped.
pub(crate) async fn lock(dir: &Path) -> Result<File> {
    let file = File::open(dir).map_err(cannot("open", dir))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(100)).await,
            Err(TryLockError::Error(error)) => return Err(cannot("lock", dir)(error)),
        }
    }
}

fn create_private_dir(dir: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(cannot("create", dir))
}

/// Makes the folder that `path` goes in, and returns it.
pub(crate) fn create_parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().unwrap_or(path);
    create_private_dir(parent).map(|()| parent)
}

/// Replaces a file in one step with one that only the user can read.
pub(crate) fn write_private(path: &Path, content: &str) -> Result<()> {
    let parent = create_parent(path)?;
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(parent)?;
        file.write_all(content.as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(cannot("write", path))
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).map_err(io::Error::from);
    write_private(path, &text.map_err(cannot("write", path))?)
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(cannot("read", path)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state_with(file: &str, content: &str) -> Result<Option<State>> {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(file), content).unwrap();
        Folder::open(dir.path()).unwrap().state()
    }

    #[test]
    fn a_folder_of_other_files_is_refused() {
        assert!(matches!(state_with("notes.txt", "mine"), Err(Error::NotALab(_))));
    }

    #[test]
    fn another_format_is_refused_by_its_number() {
        let state = state_with(STATE, r#"{"format": 2, "members": ["a"]}"#);
        assert!(matches!(state, Err(Error::Format { found: 2, .. })));
    }
}
