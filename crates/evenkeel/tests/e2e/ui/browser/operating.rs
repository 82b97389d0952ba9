//! Following and steering a move, a bad release and a drain, as an administrator and as a team.

use std::process::Command;

use serde_json::json;

use super::{END, ENTER, TAB, Visitor};
use crate::commands::assert_says;
use crate::harness::{EVENKEEL, Fleet, WEB, deployment, eventually, eventually_eq};
use crate::releases::{BAD, one_at_a_time, ship, staged};
use crate::shared::page::Serving;
use crate::staging::{await_sizes, bring_up, crowd_member1, gated, named, run_on, text};
use crate::ui::{screen_of, team};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Administrator,
    Team,
}

fn visitor(fleet: &Fleet, role: Role) -> Visitor {
    match role {
        Role::Administrator => Visitor::new(fleet, &format!("-n {}", fleet.namespace)),
        Role::Team => Visitor::new(fleet, &team(fleet, "admin")),
    }
}

#[test]
#[ignore = "needs Chromium"]
fn an_administrator_starts_pauses_and_follows_a_move() {
    follow_a_move(Role::Administrator);
}

#[test]
#[ignore = "needs Chromium"]
fn a_team_starts_and_follows_a_move() {
    follow_a_move(Role::Team);
}

fn follow_a_move(role: Role) {
    let fleet = Fleet::shared();
    crowd_member1(&fleet, &[gated("web", 6)]);
    let (visitor, meter) = (visitor(&fleet, role), fleet.meter("app=web"));
    visitor.sees("#grid", &["deployment/web", "Ready 6/6 6/6"]);
    visitor.click("deployment/web");
    visitor.sees("#pods", &["member1", "Running"]);
    visitor.sees("#logs", &["[member1/web-", "is simulated"]);
    visitor.sees("#explain", &["PropagationPolicy/", "wins"]);
    let command = format!("evenkeel rebalance {WEB} -n {}", fleet.namespace);
    let plan = match role {
        Role::Administrator => "member1=6 member1=2 member2=2 member3=2",
        Role::Team => "Where to is not shown",
    };
    visitor.act("Rebalance", &[plan, &command]);
    let waiting =
        ["member1 6 → 2 · 6 ready", "member2 0 → 2 · 0 ready", "member2 has 0 of 2 available"];
    visitor.sees("#flight", &waiting);

    visitor.click("Moves and releases");
    let own = format!("#flights [data-key='{}/web-deployment']", fleet.namespace);
    visitor.sees(&own, &waiting);
    if role == Role::Administrator {
        let name = visitor.sees(&format!("{own} .steps a"), &["rebalance-"]);
        visitor.click(name.trim());
        visitor.act("Pause", &["held where they are", "evenkeel rebalance pause rebalance-"]);
        visitor.sees("#results", &["Paused"]);
        visitor.act("Resume", &["evenkeel rebalance resume rebalance-"]);
    }

    visitor.go(&screen_of(&fleet, "Deployment", "web"));
    visitor.sees("#chart", &["Floor 6, by the budget of a move"]);
    bring_up(fleet.member(2), "web", 2);
    visitor.sees("#flight", &["member2 0 → 2 · 2 ready", "member1 6 → 2 · 4 ready"]);
    bring_up(fleet.member(3), "web", 2);
    visitor.sees(".title", &["Ready 6/6"]);
    visitor.sees("#clusters", &["member1 2/2", "member2 2/2", "member3 2/2"]);
    visitor.sees("#events", &["member1", "Scaled down replica set"]);
    assert!(!visitor.sees("#chart", &["Fewest: 6 "]).contains("the floor"));
    meter.assert_never_below(6);
    if role == Role::Administrator {
        visitor.click("Moves and releases");
        visitor.sees("#rebalancers", &[&format!("{} {WEB} Successful member1=6", fleet.namespace)]);
    }
    visitor.assert_no_errors();
}

#[test]
#[ignore = "needs Chromium"]
fn an_administrator_aborts_a_bad_release_and_approves_and_undoes_a_good_one() {
    steer_releases(Role::Administrator);
}

#[test]
#[ignore = "needs Chromium"]
fn a_team_aborts_a_bad_release_and_approves_and_undoes_a_good_one() {
    steer_releases(Role::Team);
}

fn steer_releases(role: Role) {
    let fleet = Fleet::shared();
    let stages =
        json!([{"name": "canary", "clusters": named(&[1])}, {"name": "rest", "approval": true}]);
    run_on(&fleet, &[1, 2, 3], &staged(&fleet, one_at_a_time(6), json!({"stages": stages})));
    let visitor = visitor(&fleet, role);
    visitor.click("deployment/web");
    visitor.sees("#chart", &["Floor 5, by the budget of a release", "Fewest: 6 "]);

    ship(&fleet, WEB, BAD);
    visitor.sees(
        "#flight",
        &[
            "Release of revision 2",
            "member1 Failing on 2",
            "member2 Waiting on 1",
            "ImagePullBackOff",
        ],
    );
    visitor.sees("#pods", &["ImagePullBackOff"]);
    assert!(!visitor.sees("#chart", &["Fewest: 5 "]).contains("the floor"));
    visitor.act("Abort", &["revision 2 is aborted", &format!("evenkeel rollout abort {WEB}")]);
    visitor.sees(".title", &["RolledBack 6/6"]);
    visitor.click("Fleet");
    visitor.sees(
        &format!("#grid [data-key='{}/web-deployment'] .badge.problem", fleet.namespace),
        &["RolledBack"],
    );

    visitor.go(&screen_of(&fleet, "Deployment", "web"));
    visitor.click("Retry");
    visitor.sees("#plan", &["revision 2 is tried again", BAD]);
    visitor.click("Cancel");
    visitor.act("Pause", &["no other starts"]);
    ship(&fleet, WEB, "registry.invalid/app:2");
    visitor.sees("#flight", &["Release of revision 3", "Paused"]);
    visitor.act("Resume", &["resumed"]);
    visitor.sees("#flight", &["AwaitingApproval", "member1 Healthy on 3"]);
    visitor.act("Approve", &["approved 3/rest", "--revision 3"]);
    visitor.sees("#flight", &["Every cluster has been sent revision 3"]);
    visitor.act("Undo", &["from revision 3 to 1", "--to-revision 1"]);
    let image = |copy: serde_json::Value| {
        copy["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    };
    eventually_eq("the images", vec![json!("registry.invalid/app:1"); 3], || {
        Vec::from_iter(fleet.members.iter().map(|member| image(member.get(WEB))))
    });
    visitor.assert_no_errors();
}

#[test]
#[ignore = "needs Chromium"]
fn an_administrator_drains_a_cluster_while_a_team_looks_on() {
    let fleet = Fleet::private(2, &[]);
    run_on(&fleet, &[1, 2], &gated("web", 4));
    let [admin, team] = [Role::Administrator, Role::Team].map(|role| visitor(&fleet, role));
    team.click("member1");
    team.sees(".title", &["Disabled: you may not patch Clusters"]);
    eventually_eq("the actions on offer", 0, || {
        team.run("return document.querySelectorAll('.actions a').length")
    });

    admin.click("member1");
    admin.sees("#drain", &["What a drain would do", "member1=2 member2=2 member2=4"]);
    admin.act("Cordon", &["gets no new replica", "evenkeel cordon member1"]);
    admin.sees("#health", &["cluster.karmada.io/unschedulable:NoSchedule"]);
    admin.act("Drain", &["1 to move", "evenkeel drain member1"]);
    admin.sees("#drain", &["Draining", "member2 has 2 of 4 available"]);
    team.sees("#grid", &["Moving 4/4 2/0 2/4"]);
    bring_up(fleet.member(2), "web", 2);
    admin.sees("#drain", &["Drained"]);
    assert_eq!(fleet.sizes(WEB), [None, Some(4)]);
    team.click("Fleet");
    team.sees("#grid", &["Ready 4/4 4/4"]);

    admin.act("Uncordon", &["evenkeel uncordon member1"]);
    admin.act(
        "Rebalance",
        &["member2=4 member1=2 member2=2", "evenkeel rebalance -A --cluster member1"],
    );
    admin.sees("#results", &["member1 has 0 of 2 available"]);
    admin.act("Abort", &["move back", "evenkeel rebalance abort"]);
    admin.sees(".title", &["Aborted"]);
    await_sizes(&fleet, WEB, &[0, 4]);
    admin.assert_no_errors();
    team.assert_no_errors();

    let both_see =
        |selector, words| [&admin, &team].iter().for_each(|it| _ = it.sees(selector, &[words]));
    fleet.kill("hub");
    both_see("#banners", "This page is stale");
    fleet.start("hub");
    both_see("#pulse", "Live");
    let mut admin = admin;
    admin.page.process.kill().unwrap();
    admin.sees("#banners", &["This page is stale", "Its server does not answer"]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_searches_and_the_address_keeps_the_search() {
    let fleet = Fleet::shared();
    run_on(&fleet, &[1], &deployment("web", 1));
    fleet.hub.apply(deployment("api", 0));
    let visitor = visitor(&fleet, Role::Administrator);
    visitor.sees("#grid", &["deployment/api", "deployment/web"]);
    visitor.press("/deployment/we");
    eventually("the search", || !visitor.sees("#grid", &["deployment/web"]).contains("api"));

    fleet.hub.patch(WEB, json!({"spec": {"replicas": 2}}));
    visitor.sees("#grid", &["Ready 2/2"]);
    visitor.press("b");
    assert_eq!(
        visitor.run("return location.search"),
        format!("?q=deployment%2Fweb&namespace={}", fleet.namespace)
    );
    visitor.browser.command("refresh", &json!({})).unwrap();
    assert!(!visitor.sees("#grid", &["deployment/web"]).contains("api"));

    visitor.run("location.hash = 'workloads'");
    visitor.press(&format!("/{END}x"));
    visitor.sees("#workloads", &["No workload matches"]);
    visitor.browser.command("back", &json!({})).unwrap();
    visitor.sees("#grid", &["deployment/web"]);
    assert_eq!(visitor.run("return document.querySelector('[name=q]').value"), WEB);

    visitor.run("document.querySelector('[name=q]').focus()");
    eventually("the link to have the focus", || {
        visitor.press(&TAB.to_string());
        visitor.run("return document.activeElement.innerText") == WEB
    });
    visitor.press(&ENTER.to_string());
    visitor.sees("h1", &[WEB]);
    visitor.assert_no_errors();
}

#[test]
#[ignore = "needs Chromium"]
fn the_demo_plays_in_the_page() {
    let (_turn, temporary) = (Fleet::take_turn(), tempfile::tempdir().unwrap());
    let mut demo = Command::new(EVENKEEL);
    demo.args(["demo", "--ui", "--no-open"]).env("TMPDIR", temporary.path());
    let mut visitor = Visitor::at(Serving::page(demo).unwrap());
    // The demo waits for nobody, so the page keeps each line that it has shown.
    visitor.run(
        "window.lines = new Set();
        const note = () => document.body.innerText.split('\\n').forEach(line => lines.add(line));
        new MutationObserver(note).observe(document.body, {subtree: true, childList: true, characterData: true})",
    );
    for step in [
        "2. Kill member3",
        "3. ",
        "4. ",
        "5. Create a WorkloadRebalancer",
        "6. ",
        "The demo is over",
    ] {
        let shown = format!("return [...lines].some(line => line.startsWith('{step}'))");
        eventually(step, || visitor.run(&shown) == true);
    }
    let shown = visitor.run("return [...lines].join(' ')");
    assert_says(
        text(&shown),
        &[
            "member3 0 → 4",
            "Disabled: the demo is playing",
            "member1 Failing",
            "12 of 12 during the rebalance, and 11 during the bad release",
        ],
    );
    assert!(visitor.page.process.wait().unwrap().success());
}
