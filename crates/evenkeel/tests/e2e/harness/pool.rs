//! Private labs that their tests have finished with. To rewind one costs a fraction of a start.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use evenkeel_lab::{Lab, Options};

use super::turn::Turn;
use super::{block_on, must};

/// Never dropped: the labs' tethers end them when this process does.
static IDLE: Mutex<Vec<Lab>> = Mutex::new(Vec::new());

/// A lab that is as good as new. A lab is made only when none is idle, so turns bound the pool too.
pub(super) fn take(options: Options) -> Lab {
    while let Some(mut lab) = best_fit(options.members.map_or(0, usize::from)) {
        match block_on(lab.rewind(&options)) {
            Ok(()) => return lab,
            Err(error) => eprintln!("A lab is thrown away: {}", evenkeel_runtime::describe(&error)),
        }
    }
    must(block_on(Lab::up_tethered(&Options { rewindable: true, ..options })))
}

/// A test's use of a private lab. At its end the lab joins the pool or goes, and then the turn is free.
pub(super) struct Loan {
    lab: Option<Arc<Lab>>,
    _turn: Turn,
}

impl Loan {
    pub(super) fn new(lab: Arc<Lab>, turn: Turn) -> Self {
        Self { lab: Some(lab), _turn: turn }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // Whatever still has a handle could disturb the next test, as could what failed this one.
        let lab = self.lab.take().and_then(Arc::into_inner).filter(|_| !std::thread::panicking());
        if let Some(lab) = lab.filter(|lab| lab.rewindable_members() > 0 && lab.set_aside().is_ok())
        {
            idle().push(lab);
        }
    }
}

/// The smallest of those that lack the fewest members.
fn best_fit(members: usize) -> Option<Lab> {
    let mut idle = idle();
    let sizes = idle.iter().map(Lab::rewindable_members).enumerate();
    let (best, _) = sizes.min_by_key(|&(_, size)| (members.saturating_sub(size), size))?;
    Some(idle.remove(best))
}

fn idle() -> MutexGuard<'static, Vec<Lab>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}
