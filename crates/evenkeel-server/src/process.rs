//! What the process uses, under the names that every Prometheus client gives it.

use std::fmt;

use evenkeel_runtime::metrics::{Page, gauge};
use prometheus_client::metrics::counter::ConstCounter;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// What the system does not tell is left out.
pub(crate) fn write(page: &mut Page) -> fmt::Result {
    let Ok(mut system) = System::new() else { return Ok(()) };
    let own = Pid::from_u32(std::process::id());
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, wanted);
    let Some(process) = system.process(own) else { return Ok(()) };
    let seconds = ConstCounter::new(process.accumulated_cpu_time() as f64 / 1000.0);
    page.single("process_cpu_seconds", "User and system CPU time", seconds)?;
    let count = |files: Option<usize>| files.map(|it| it as u64);
    [
        ("process_resident_memory_bytes", "Resident memory", Some(process.memory())),
        ("process_virtual_memory_bytes", "Virtual memory", Some(process.virtual_memory())),
        ("process_start_time_seconds", "Its start, in Unix time", Some(process.start_time())),
        ("process_open_fds", "Open file descriptors", count(process.open_files())),
        ("process_max_fds", "The limit of those", count(process.open_files_limit())),
    ]
    .into_iter()
    .try_for_each(|(name, help, value)| {
        value.map_or(Ok(()), |value| page.single(name, help, gauge(value)))
    })
}
