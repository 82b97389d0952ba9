//! One process, as the kernel sees it.

use anyhow::Context;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

pub(crate) fn with_process<T>(pid: u32, act: impl FnOnce(&Process) -> T) -> anyhow::Result<T> {
    let (mut system, pid) = (System::new()?, Pid::from_u32(pid));
    let details = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, details);
    system.process(pid).map(act).with_context(|| format!("process {pid} has ended"))
}

/// The most that a process has had resident.
pub(crate) fn peak_mebibytes(pid: u32) -> anyhow::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("the process has ended")?.trim().parse::<f64>()? / 1024.0)
}
