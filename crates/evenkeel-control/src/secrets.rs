//! A Secret's content, which its Work does not hold.

use evenkeel_api::Work;
use evenkeel_runtime::Error;

use crate::hub::Hub;

/// The Work with its manifests as the member is to get them.
pub(crate) async fn whole(_hub: &Hub, work: Work) -> Result<Work, Error> {
    Ok(work)
}
