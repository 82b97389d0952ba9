//! Downloads pinned conda-forge packages and takes the wanted programs out of them.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::try_join_all;
use indicatif::{ProgressBar, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use ring::digest;
use tokio::sync::oneshot;
use ureq::tls::{RootCerts, TlsConfig};

use crate::error::{Cause, Error, Result};

const SILENCE: Duration = Duration::from_secs(60);
/// Well above the largest package.
const MAX_BYTES: u64 = 512 << 20;

pub(crate) struct Package {
    pub(crate) file: &'static str,
    pub(crate) sha256: &'static str,
    pub(crate) programs: &'static [&'static str],
}

/// Fetches the packages side by side and leaves their programs in `dir`.
pub(crate) async fn all(packages: &'static [Package], dir: &Path) -> Result<()> {
    let config = ChannelConfig::default_with_root_dir(PathBuf::new());
    let channel = Channel::from_name("conda-forge", &config).platform_url(Subdir::Linux64);
    let style = ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes}");
    let bar =
        ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));

    let downloads = packages.iter().map(|package| {
        let url = format!("{channel}{}", package.file);
        let (done, outcome) = oneshot::channel();
        let (from, dir, bar) = (url.clone(), dir.to_owned(), bar.clone());
        // Not `spawn_blocking`: the runtime would wait for the download after Ctrl-C.
        std::thread::spawn(move || done.send(package.fetch(&from, &dir, &bar)));
        async move {
            let outcome = outcome.await.unwrap_or_else(|lost| Err(lost.into()));
            outcome.map_err(|source| Error::Download { url, source })
        }
    });
    let outcome = try_join_all(downloads).await;
    bar.finish_and_clear();
    outcome.map(drop)
}

impl Package {
    fn fetch(&self, url: &str, dir: &Path, bar: &ProgressBar) -> Result<(), Cause> {
        let agent = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(SILENCE))
            .timeout_per_read(Some(SILENCE))
            .build()
            .new_agent();
        let body = agent.get(url).call()?.into_body();
        bar.inc_length(body.content_length().unwrap_or(0));
        self.install(bar.wrap_read(body.into_reader().take(MAX_BYTES)), dir)
    }

    fn install(&self, body: impl Read, dir: &Path) -> Result<(), Cause> {
        let archive = self.verified(body, dir)?;
        if self.file.ends_with(".tar.bz2") {
            return self.unpack(bzip2::read::BzDecoder::new(archive), dir);
        }
        // A .conda file is a zip that holds the payload as a compressed tar.
        let payload = format!("pkg-{}.tar.zst", self.file.trim_end_matches(".conda"));
        let mut zip = zip::ZipArchive::new(archive)?;
        self.unpack(zstd::Decoder::new(zip.by_name(&payload)?)?, dir)
    }

    /// Copies `body` to a nameless file, so that nothing unchecked is unpacked or left behind.
    fn verified(&self, mut body: impl Read, dir: &Path) -> Result<File, Cause> {
        let mut file = tempfile::tempfile_in(dir)?;
        let mut hash = digest::Context::new(&digest::SHA256);
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = body.read(&mut buffer)? {
            let (chunk, _) = buffer.split_at(length);
            hash.update(chunk);
            file.write_all(chunk)?;
        }
        let found: String = hash.finish().as_ref().iter().map(|b| format!("{b:02x}")).collect();
        if found != self.sha256 {
            return Err(format!("its SHA-256 is {found}, not the pinned {}", self.sha256).into());
        }
        file.rewind()?;
        Ok(file)
    }

    fn unpack(&self, tar: impl Read, dir: &Path) -> Result<(), Cause> {
        let mut missing = self.programs.to_vec();
        for entry in tar::Archive::new(tar).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            if let Some(at) = missing.iter().position(|name| path == Path::new("bin").join(name)) {
                entry.unpack(dir.join(missing.swap_remove(at)))?;
            }
            if missing.is_empty() {
                return Ok(());
            }
        }
        Err(format!("it holds no {}", missing.join(", ")).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive() -> Vec<u8> {
        let compressed = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        let mut tar = tar::Builder::new(compressed);
        for path in ["bin/etcdctl", "share/etcd", "bin/etcd"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(path.len() as u64);
            header.set_mode(0o755);
            tar.append_data(&mut header, path, path.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    fn pinned_to(bytes: &[u8]) -> Package {
        let hash = digest::digest(&digest::SHA256, bytes);
        let sha256: String = hash.as_ref().iter().map(|b| format!("{b:02x}")).collect();
        Package { file: "etcd.tar.bz2", sha256: sha256.leak(), programs: &["etcd"] }
    }

    #[test]
    fn only_the_wanted_programs_are_unpacked() {
        let dir = tempfile::tempdir().unwrap();
        pinned_to(&archive()).install(&archive()[..], dir.path()).unwrap();
        assert_eq!(std::fs::read(dir.path().join("etcd")).unwrap(), b"bin/etcd");
        assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_wrong_checksum_leaves_no_file() {
        let dir = tempfile::tempdir().unwrap();
        let error = pinned_to(b"something else").install(&archive()[..], dir.path()).unwrap_err();
        assert!(error.to_string().contains("not the pinned"), "{error}");
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}
