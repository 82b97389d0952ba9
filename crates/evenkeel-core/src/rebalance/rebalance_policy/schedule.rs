//! A cron schedule in a time zone.

use std::cmp::Ordering;

use croner::parser::{CronParser, Seconds, Year};
use croner::{
    CivilDate, CivilDateTime, CivilTime, Cron, CronDateTime, CronError, Resolution, Weekday,
};
use evenkeel_api::RebalanceTriggers;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, Zoned};

pub(crate) struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidSchedule {
    #[error("must be the five fields of cron, such as \"0 3 * * *\": {0}")]
    Pattern(String),
    #[error("names no date that exists")]
    Never,
    #[error("must be a zone in the control plane's time zone database, such as Europe/Oslo")]
    Zone,
}

impl Schedule {
    pub(crate) fn of(triggers: &RebalanceTriggers) -> Result<Option<Self>, InvalidSchedule> {
        if triggers.schedule.is_empty() {
            return Ok(None);
        }
        Self::new(&triggers.schedule, &triggers.time_zone).map(Some)
    }

    /// An empty zone is UTC.
    pub(crate) fn new(pattern: &str, zone: &str) -> Result<Self, InvalidSchedule> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        // As in a CronJob, `5/10` means from 5 on.
        let cron = parser.sloppy_ranges(true).build().parse(pattern);
        let cron = cron.map_err(|error| InvalidSchedule::Pattern(error.to_string()))?;
        let zone = match zone {
            "" => TimeZone::UTC,
            name => TimeZone::get(name).map_err(|_| InvalidSchedule::Zone)?,
        };
        let schedule = Self { cron, zone };
        schedule.after(Timestamp::UNIX_EPOCH).ok_or(InvalidSchedule::Never)?;
        Ok(schedule)
    }

    pub(crate) fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let start = Moment(crate::whole_seconds(time).to_zoned(self.zone.clone()));
        Some(self.cron.find_next_occurrence(&start, false).ok()?.0.timestamp())
    }
}

/// croner's own adapter is for another major version of jiff than the one Kubernetes' types use.
#[derive(Clone)]
struct Moment(Zoned);

impl CronDateTime for Moment {
    fn to_civil(&self) -> CivilDateTime {
        let at = &self.0;
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()]
                .map(|part| part.unsigned_abs().into());
        CivilDateTime::new(
            CivilDate::from_parts_unchecked(at.year().into(), month, day),
            CivilTime::from_parts_unchecked(hour, minute, second),
        )
    }

    fn civil_weekday(&self) -> Weekday {
        let days = self.0.weekday().to_sunday_zero_offset();
        Weekday::from_days_from_sunday(days.unsigned_abs().into())
    }

    fn resolve_civil(&self, at: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let year = at.year().try_into().map_err(|_| CronError::InvalidDate)?;
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()]
                .map(|part| part.try_into().unwrap_or(i8::MAX));
        let invalid = |_| CronError::InvalidDate;
        let local = DateTime::new(year, month, day, hour, minute, second, 0).map_err(invalid)?;
        let local = self.0.time_zone().to_ambiguous_zoned(local);
        let earlier = local.clone().earlier().map(Self).map_err(invalid)?;
        Ok(match local.offset() {
            AmbiguousOffset::Unambiguous { .. } => Resolution::Single(earlier),
            AmbiguousOffset::Fold { .. } => {
                Resolution::Ambiguous(earlier, local.later().map(Self).map_err(invalid)?)
            }
            AmbiguousOffset::Gap { .. } => Resolution::Gap,
        })
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.timestamp().cmp(&other.0.timestamp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_follows_its_zones_clock() {
        for (schedule, zone, after, next) in [
            ("0 3 * * *", "", "2027-01-05T03:00:00.5Z", "2027-01-06T03:00:00Z"),
            ("5/20 * * * *", "", "2027-01-05T03:05:00Z", "2027-01-05T03:25:00Z"),
            ("@daily", "Asia/Kolkata", "2027-01-05T03:00:00Z", "2027-01-05T18:30:00Z"),
            ("0 3 * * sun", "Europe/Oslo", "2027-07-01T00:00:00Z", "2027-07-04T01:00:00Z"),
            // A time that the clocks skip, and one that they pass twice.
            ("30 2 * * *", "Europe/Oslo", "2027-03-27T12:00:00Z", "2027-03-28T01:00:00Z"),
            ("30 2 * * *", "Europe/Oslo", "2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"),
        ] {
            let (schedule, time_zone) = (schedule.into(), zone.into());
            let triggers = RebalanceTriggers { schedule, time_zone, ..Default::default() };
            let found = Schedule::of(&triggers).unwrap().unwrap().after(after.parse().unwrap());
            assert_eq!(found, next.parse().ok(), "{triggers:?}");
        }
    }
}
