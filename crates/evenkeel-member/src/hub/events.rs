//! Writing core's events to the hub.

use evenkeel_core::event::{Event, Importance, Recurrence};
use evenkeel_core::facts::EventLevel;
use evenkeel_runtime::{Client, EventWriter, Repeat, Severity};

const PER_SECOND: u32 = 10;
/// Higher, because one new workload causes about twenty success events.
const SUCCESSES_PER_SECOND: u32 = 50;

pub struct Events {
    changes: EventWriter,
    /// Present with `--events=all`. A writer of their own keeps them from crowding out a warning.
    successes: Option<EventWriter>,
}

impl Events {
    /// An agent is `confined_to` its execution namespace.
    pub fn new(hub: &Client, level: EventLevel, confined_to: Option<&str>) -> Self {
        let writer =
            |per_second| EventWriter::new(hub.clone(), per_second, confined_to.map(Into::into));
        let successes = (level == EventLevel::All).then(|| writer(SUCCESSES_PER_SECOND));
        Self { changes: writer(PER_SECOND), successes }
    }

    pub fn publish(&self, Event { about, reason, importance, recurrence, message }: Event) {
        let (writer, severity) = match importance {
            Importance::Warning => (Some(&self.changes), Severity::Warning),
            Importance::Change => (Some(&self.changes), Severity::Normal),
            Importance::Success => (self.successes.as_ref(), Severity::Normal),
        };
        let repeat = match recurrence {
            Recurrence::Happened(times) => Repeat::Counted(times),
            Recurrence::Lasts => Repeat::Reminder,
        };
        if let Some(writer) = writer {
            writer.publish(about.0, severity, reason.as_str(), message, repeat);
        }
    }
}
