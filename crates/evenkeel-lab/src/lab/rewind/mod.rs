//! Makes a used lab as new, for the next test.
//!
//! etcd and the API servers take nearly all of a start, so they alone run on. Their stored objects
//! are put back underneath them, where no finalizer or webhook has a say, and they follow by their
//! watches. Only their counters and logs remember the earlier use.

mod etcd;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use self::etcd::{Contents, Etcd};
use crate::error::{Cause, Error, Result, cannot};
use crate::lab::Lab;
use crate::lab::launch::Launch;
use crate::lab::up::Options;
use crate::parts::component::{Cluster, Component};
use crate::parts::folder;
use crate::process::{self, Process};

/// The key of the default ServiceAccount. A launch waits for it, as the sign that a member's
/// controllers work.
const FIRST_ACCOUNT: &str = "serviceaccounts/default/default";

/// The hub as `init` left it, and each member as it was before it joined.
#[derive(Default)]
pub(crate) struct Beginnings(Mutex<BTreeMap<Cluster, Beginning>>);

#[derive(Clone)]
struct Beginning {
    stored: Contents,
    keys: BTreeMap<PathBuf, Vec<u8>>,
}

impl Lab {
    /// Starts a lab that was made `rewindable` over, with the members and flags in `options`. The API
    /// servers of further members run on unused. After an error, the lab is fit only to be dropped.
    pub async fn rewind(&mut self, options: &Options) -> Result<()> {
        let _lock = folder::lock(self.dir()).await?;
        let clusters = self.clusters_with_beginnings();
        if clusters.is_empty() {
            return Err(Error::Rewind("it was not made to be rewound".into()));
        }
        self.set_aside()?;
        self.remove_files()?;
        for cluster in clusters {
            self.restore(cluster).await.map_err(Error::Rewind)?;
        }

        self.state.members = options.member_count(None)?;
        self.state.pulled = options.pulled(self.state.members, None)?;
        self.state.run_flags.clone_from(&options.run_flags);
        self.launch(options.progress).await
    }

    /// How many members a rewind can have without making a new one.
    pub fn rewindable_members(&self) -> usize {
        self.clusters_with_beginnings().len().saturating_sub(1)
    }

    pub(crate) fn has_beginning(&self, cluster: Cluster) -> bool {
        self.clusters_with_beginnings().contains(&cluster)
    }

    fn clusters_with_beginnings(&self) -> Vec<Cluster> {
        self.beginnings
            .iter()
            .flat_map(|all| Vec::from_iter(all.0.lock().keys().copied()))
            .collect()
    }

    /// The processes that a rewind keeps.
    fn servers(&self) -> impl Iterator<Item = Component> {
        self.clusters_with_beginnings()
            .into_iter()
            .map(Component::ApiServer)
            .chain([Component::Etcd])
    }

    /// Kills all that a rewind would, so that a lab costs little while it waits for one.
    pub fn set_aside(&self) -> Result<()> {
        let mut doomed = Process::all(&self.folder);
        for component in self.servers() {
            let pid = self.process(component)?.map(|process| process.pid());
            doomed.retain(|process| Some(process.pid()) != pid);
        }
        process::kill(&doomed)
    }

    fn remove_files(&self) -> Result<()> {
        let logs: Vec<_> = self.servers().map(|it| self.folder.log(&it.to_string())).collect();
        remove_all_but(&self.folder.logs(), &logs)?;
        remove_all_but(self.dir(), &self.folder.lasting())
    }

    async fn restore(&self, cluster: Cluster) -> Result<(), Cause> {
        let Some(all) = &self.beginnings else { return Ok(()) };
        let Some(Beginning { stored, keys }) = all.0.lock().get(&cluster).cloned() else {
            return Ok(());
        };
        // A server reloads its certificate in its own time, so this cannot be undone.
        if keys != self.keys_of(cluster)? {
            return Err(format!("the keys of {cluster} have changed").into());
        }
        let stored = Etcd::connect(self)?.restore(cluster, &stored).await?;
        all.0.lock().insert(cluster, Beginning { stored, keys });
        Ok(())
    }

    fn keys_of(&self, cluster: Cluster) -> Result<BTreeMap<PathBuf, Vec<u8>>, Cause> {
        let files = self.pki(&cluster.to_string()).read_dir()?;
        let read = |path: PathBuf| Ok((path.clone(), fs::read(path)?));
        files.map(|file| read(file?.path())).collect()
    }
}

impl Launch<'_> {
    /// In a rewindable lab, notes a new cluster as the state to return to.
    pub(crate) async fn note_beginning(&self, cluster: Cluster) -> Result<()> {
        let lab = self.lab;
        let Some(all) = lab.beginnings.as_ref().filter(|_| !lab.has_beginning(cluster)) else {
            return Ok(());
        };
        let read = async {
            let stored = Etcd::connect(lab)?.save(cluster, FIRST_ACCOUNT).await?;
            Ok(Beginning { stored, keys: lab.keys_of(cluster)? })
        };
        let beginning = read.await.map_err(Error::Rewind)?;
        all.0.lock().insert(cluster, beginning);
        Ok(())
    }
}

fn remove_all_but(dir: &Path, kept: &[PathBuf]) -> Result<()> {
    let paths = dir.read_dir().map_err(cannot("read", dir))?.flatten().map(|entry| entry.path());
    for path in paths.filter(|path| !kept.contains(path)) {
        let removal =
            if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
        removal.map_err(cannot("remove", &path))?;
    }
    Ok(())
}
