//! Finds the Kubernetes and etcd programs that a lab runs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::download::{self, Package};
use crate::error::{Error, Result, cannot};
use crate::folder;

/// The cache folder's name: change it with the packages.
const EDITION: &str = "kubernetes-1.34.3-etcd-3.4.16";

const PACKAGES: [Package; 3] = [
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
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

/// The absolute path of `dir`, if it holds every program.
pub(crate) fn check(dir: &Path) -> Result<PathBuf> {
    let dir = dir.canonicalize().map_err(cannot("open the binaries folder", dir))?;
    let programs = PACKAGES.iter().flat_map(|package| package.programs).copied();
    let names: Vec<_> = programs.filter(|name| !dir.join(name).is_file()).collect();
    if names.is_empty() { Ok(dir) } else { Err(Error::MissingBinaries { dir, names }) }
}

/// The pinned programs in the user's cache, downloaded if they are not there yet.
pub(crate) async fn cached(progress: fn(&str)) -> Result<PathBuf> {
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return Err(Error::NoDownload);
    }
    let cache = dirs::cache_dir().ok_or(Error::NoHome)?.join("evenkeel");
    let dir = cache.join(EDITION);
    if let Ok(dir) = check(&dir) {
        return Ok(dir);
    }
    fs::create_dir_all(&cache).map_err(cannot("create", &cache))?;
    let _lock = folder::lock(&cache).await?;
    if let Ok(dir) = check(&dir) {
        return Ok(dir);
    }

    progress(&format!("Downloading Kubernetes and etcd (112 MB, once) to {}", dir.display()));
    // Either folder can only be the remains of an interrupted download or a half-cleared cache.
    for stale in [&cache.join("partial"), &dir].into_iter().filter(|stale| stale.exists()) {
        fs::remove_dir_all(stale).map_err(cannot("remove", stale))?;
    }
    let partial = tempfile::Builder::new().prefix("partial").rand_bytes(0).tempdir_in(&cache);
    let partial = partial.map_err(cannot("write to", &cache))?;
    download::all(&PACKAGES, partial.path()).await?;
    fs::rename(partial.path(), &dir).map_err(cannot("create", &dir))?;
    check(&dir)
}
