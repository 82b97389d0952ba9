//! Finds the Kubernetes and etcd programs that a lab runs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::download::{self, Package};
use crate::error::{Error, Result, cannot};
use crate::parts::folder;

/// Packages that share a folder in the cache.
pub(crate) struct Edition {
    /// Change it with the packages.
    folder: &'static str,
    title: &'static str,
    packages: &'static [Package],
}

pub(crate) const CURRENT: Edition = Edition {
    folder: "kubernetes-1.34.3-etcd-3.4.16",
    title: "Kubernetes and etcd (112 MB, once)",
    packages: &PACKAGES,
};

/// The servers of the oldest Kubernetes that Evenkeel supports.
pub(crate) const OLDEST: Edition = Edition {
    folder: "kubernetes-1.30.3",
    title: "Kubernetes 1.30 (70 MB, once)",
    packages: &[Package {
        file: "kubernetes-server-1.30.3-haa56f51_0.conda",
        sha256: "f56586392571c56af013cdf364167ae8dc7d7ab93acc06bab90d5133f62a60f6",
        programs: SERVERS,
    }],
};

const SERVERS: &[&str] = &["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

const PACKAGES: [Package; 3] = [
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: SERVERS,
    },
    Package {
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
    },
    Package {
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd"],
    },
];

impl Edition {
    /// The absolute path of `dir`, if it holds every program.
    pub(crate) fn check(&self, dir: &Path) -> Result<PathBuf> {
        let dir = dir.canonicalize().map_err(cannot("open the binaries folder", dir))?;
        let programs = self.packages.iter().flat_map(|package| package.programs).copied();
        let names: Vec<_> = programs.filter(|name| !dir.join(name).is_file()).collect();
        if names.is_empty() { Ok(dir) } else { Err(Error::MissingBinaries { dir, names }) }
    }

    /// The pinned programs in the user's cache, downloaded if they are not there yet.
    pub(crate) async fn cached(&self, progress: fn(&str)) -> Result<PathBuf> {
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return Err(Error::NoDownload);
        }
        let cache = dirs::cache_dir().ok_or(Error::NoHome)?.join("evenkeel");
        let dir = cache.join(self.folder);
        if let Ok(dir) = self.check(&dir) {
            return Ok(dir);
        }
        fs::create_dir_all(&cache).map_err(cannot("create", &cache))?;
        let _lock = folder::lock(&cache).await?;
        if let Ok(dir) = self.check(&dir) {
            return Ok(dir);
        }

        progress(&format!("Downloading {} to {}", self.title, dir.display()));
        // Either folder can only be the remains of an interrupted download or a half-cleared cache.
        for stale in [&cache.join("partial"), &dir].into_iter().filter(|stale| stale.exists()) {
            fs::remove_dir_all(stale).map_err(cannot("remove", stale))?;
        }
        let partial = tempfile::Builder::new().prefix("partial").rand_bytes(0).tempdir_in(&cache);
        let partial = partial.map_err(cannot("write to", &cache))?;
        download::all(self.packages, partial.path()).await?;
        fs::rename(partial.path(), &dir).map_err(cannot("create", &dir))?;
        self.check(&dir)
    }
}
