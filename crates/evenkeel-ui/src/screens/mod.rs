//! The screens, each a function of its address and of what is known now.
//!
//! maud escapes all that is put into its markup, so names, messages and logs stay text.

mod chart;
mod cluster;
mod clusters;
mod events;
mod fleet;
mod frame;
mod grid;
mod members;
mod moves;
mod paging;
mod parts;
pub(crate) mod plan;
mod rebalancers;
mod view;
mod workload;

use maud::Markup;

pub(crate) use self::view::View;
use crate::address::Screen;

pub(crate) fn render(view: &View) -> Markup {
    let content = match view.address.screen {
        Screen::Fleet => fleet::screen(view),
        Screen::Workload => workload::screen(view),
        Screen::Moves => moves::screen(view),
        Screen::Rebalancer => rebalancers::screen(view),
        Screen::Clusters => clusters::screen(view),
        Screen::Cluster => cluster::screen(view),
        Screen::Plan => view.missing("such action, or nothing to do it to"),
    };
    frame::around(view, content)
}
