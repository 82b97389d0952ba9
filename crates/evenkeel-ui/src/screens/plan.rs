//! An action's plan and its command, and the button that carries it out.

use maud::{Markup, html};

use super::frame;
use super::parts::{blocks, panel};
use super::view::{Content, View};
use crate::action::Action;
use crate::action::proposal::Proposal;

pub(crate) enum Standing {
    /// With why the caller cannot confirm it.
    Proposed {
        proposal: Proposal,
        obstacle: Option<String>,
    },
    /// Another was confirmed, and this is the plan now.
    Changed(Proposal),
    Impossible(String),
    Failed(String),
}

pub(crate) fn render(view: &View, action: &Action, standing: &Standing) -> Markup {
    let back = |text: &str| html! { a.button href=(action.home()) { (text) } };
    let as_of = view.now.strftime("As of %H:%M:%S UTC. It is checked again when you confirm.");
    let offer = |proposal: &Proposal, obstacle: Option<&String>| {
        let command = view.page.command(&[action.command(), proposal.flags.clone()].concat());
        html! {
            (panel("plan", "Plan", html! { span.dim { (as_of) } }, blocks(&proposal.plan, usize::MAX)))
            (panel("command", "The same, as a command", html! {}, html! { code.command { (command) } }))
            form.confirm method="post" action=(action.plan_address()) {
                input type="hidden" name="seal" value=(proposal.seal);
                button.primary disabled[obstacle.is_some()] { (action.button()) }
                (back("Cancel"))
                @if let Some(why) = obstacle { span.why { "Disabled: " (why) "." } }
            }
        }
    };
    let body = html! {
        .narrow {
            h1 { (action.title()) }
            @match standing {
                Standing::Proposed { proposal, obstacle } => (offer(proposal, obstacle.as_ref())),
                Standing::Changed(proposal) => {
                    p.banner.alarm role="alert" { "Nothing was done: the plan has changed since you saw it. This is the plan now." }
                    (offer(proposal, None))
                }
                Standing::Impossible(why) => { p.banner.alarm role="alert" { "There is no plan: " (why) "." } p { (back("Back")) } }
                Standing::Failed(why) => { p.banner.alarm role="alert" { "It failed: " (why) "." } p { (back("Back")) } }
            }
        }
    };
    frame::around(view, Content { title: action.title(), body })
}
