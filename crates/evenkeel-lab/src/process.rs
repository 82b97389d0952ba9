//! Background processes, recorded in the lab's folder so that a later command can find them.

use std::ffi::OsString;
use std::fs::File;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sysinfo::{
    Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};
use tokio::process::Command;

use crate::PROCESS_MARK;
use crate::error::{Error, Result, cannot};
use crate::parts::folder::{self, Folder};

/// How long a process has to obey a signal.
const GRACE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(20);

/// A pid alone may since have gone to a stranger. The process is ours only if it also started when
/// ours did and works in the lab's folder.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    pid: u32,
    /// Counted from boot, so that setting the clock does not change it.
    started_seconds_after_boot: u64,
}

#[derive(Debug)]
pub(crate) struct Process {
    pub(crate) name: String,
    folder: Folder,
    record: Record,
}

impl Process {
    /// Starts `command` in a process group of its own, out of reach of the terminal's signals.
    pub(crate) fn spawn(folder: &Folder, name: &str, mut command: Command) -> Result<Self> {
        let path = folder.log(name);
        folder::create_parent(&path)?;
        let log = || File::options().create(true).append(true).open(&path);
        command.stdout(log().map_err(cannot("write", &path))?);
        command.stderr(log().map_err(cannot("write", &path))?);
        command.stdin(Stdio::null()).current_dir(folder.root()).process_group(0);
        let child = command.env(PROCESS_MARK, "1").spawn();
        let mut child = child.map_err(cannot("run", command.as_std().get_program().as_ref()))?;

        let pid = child.id().unwrap_or_default();
        let started = inspect(pid, seconds_after_boot).unwrap_or_default();
        let record = Record { pid, started_seconds_after_boot: started };
        if let Err(error) = folder::write_json(&folder.process_records().join(name), &record) {
            let _ = child.start_kill();
            return Err(error);
        }
        Ok(Self { name: name.to_owned(), folder: folder.clone(), record })
    }

    /// The process of this name, if it is running.
    pub(crate) fn find(folder: &Folder, name: &str) -> Result<Option<Self>> {
        let record = folder::read_json(&folder.process_records().join(name))?;
        let found =
            record.map(|record| Self { name: name.to_owned(), folder: folder.clone(), record });
        Ok(found.filter(Self::is_running))
    }

    /// Whether it was started and has not been ended on purpose. It may have ended by itself.
    pub(crate) fn is_wanted(folder: &Folder, name: &str) -> bool {
        folder.process_records().join(name).exists()
    }

    /// Notes that it has been ended on purpose.
    pub(crate) fn forget(folder: &Folder, name: &str) -> Result<()> {
        let record = folder.process_records().join(name);
        if !record.exists() {
            return Ok(());
        }
        std::fs::remove_file(&record).map_err(cannot("remove", &record))
    }

    /// Every running process of the lab, even one whose starter was killed before it made a record.
    pub(crate) fn all(folder: &Folder) -> Vec<Self> {
        let records = folder.process_records().read_dir().into_iter().flatten().flatten();
        let recorded =
            records.filter_map(|file| Self::find(folder, file.file_name().to_str()?).ok()?);
        let mut all: Vec<_> = recorded.chain(Self::all_marked(folder)).collect();
        all.sort_by_key(Self::pid);
        all.dedup_by_key(|process| process.pid());
        all
    }

    fn all_marked(folder: &Folder) -> Vec<Self> {
        let Ok(mut system) = System::new() else { return Vec::new() };
        let details = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let inside = system.processes().values().filter(|p| p.cwd() == Some(folder.root()));
        let inside: Vec<_> = inside.map(sysinfo::Process::pid).collect();
        let details = details.with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&inside), true, details);

        let mark = OsString::from(format!("{PROCESS_MARK}=1"));
        let marked = system.processes().values().filter(|p| p.environ().contains(&mark));
        let ours = |process: &sysinfo::Process| Self {
            name: process.name().display().to_string(),
            folder: folder.clone(),
            record: Record {
                pid: process.pid().as_u32(),
                started_seconds_after_boot: seconds_after_boot(process),
            },
        };
        marked.map(ours).collect()
    }

    pub(crate) fn pid(&self) -> u32 {
        self.record.pid
    }

    pub(crate) fn is_running(&self) -> bool {
        self.if_ours(|_| ()).is_some()
    }

    /// Asks the process to end, and kills it if it does not.
    pub(crate) async fn stop(&self) -> Result<()> {
        self.if_ours(|process| process.kill_with(Signal::Term));
        let deadline = Instant::now() + GRACE;
        while self.is_running() && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
        kill(std::slice::from_ref(self))
    }

    fn if_ours<T>(&self, act: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
        inspect(self.record.pid, |process| {
            let ours = process.status() != ProcessStatus::Zombie
                && seconds_after_boot(process) == self.record.started_seconds_after_boot
                && process.cwd() == Some(self.folder.root());
            ours.then(|| act(process))
        })?
    }
}

/// Sends SIGKILL and waits the moment that it takes. Not async, so that a destructor can call it.
pub(crate) fn kill(processes: &[Process]) -> Result<()> {
    for process in processes {
        process.if_ours(sysinfo::Process::kill);
    }
    let deadline = Instant::now() + GRACE;
    while let Some(survivor) = processes.iter().find(|process| process.is_running()) {
        if Instant::now() > deadline {
            return Err(Error::Unkillable { name: survivor.name.clone(), pid: survivor.pid() });
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}

fn inspect<T>(pid: u32, look: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    let pid = Pid::from_u32(pid);
    let mut system = System::new().ok()?;
    let details = ProcessRefreshKind::nothing().without_tasks().with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, details);
    system.process(pid).map(look)
}

fn seconds_after_boot(process: &sysinfo::Process) -> u64 {
    process.start_time().saturating_sub(System::boot_time().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sleeper(folder: &Folder) -> Process {
        let mut command = Command::new("sleep");
        command.arg("60");
        Process::spawn(folder, "sleeper", command).unwrap()
    }

    #[tokio::test]
    async fn a_recorded_process_is_found_until_it_is_stopped() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::open(dir.path()).unwrap();
        let pid = sleeper(&folder).pid();
        let found = Process::find(&folder, "sleeper").unwrap().unwrap();
        assert_eq!(found.pid(), pid);
        found.stop().await.unwrap();
        assert!(Process::find(&folder, "sleeper").unwrap().is_none());
    }

    #[tokio::test]
    async fn an_unrecorded_process_is_found_by_its_mark_and_a_visitor_is_not() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::open(dir.path()).unwrap();
        let ours = sleeper(&folder);
        std::fs::remove_dir_all(folder.process_records()).unwrap();
        let mut visitor = Command::new("sleep");
        let _visitor = visitor.arg("60").current_dir(&dir).kill_on_drop(true).spawn().unwrap();

        let found = Process::all(&folder);
        assert_eq!(Vec::from_iter(found.iter().map(Process::pid)), [ours.pid()]);
        kill(&found).unwrap();
        assert!(!ours.is_running());
    }

    #[tokio::test]
    async fn a_stranger_with_the_same_pid_is_left_alone() {
        let (here, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let stranger = sleeper(&Folder::open(here.path()).unwrap());
        let earlier = Record { started_seconds_after_boot: 0, ..stranger.record };
        let stale = [(&here, earlier), (&elsewhere, stranger.record)].map(|(dir, record)| {
            Process { name: "stale".into(), folder: Folder::open(dir.path()).unwrap(), record }
        });
        kill(&stale).unwrap();
        assert!(stranger.is_running());
        kill(&[stranger]).unwrap();
    }
}
