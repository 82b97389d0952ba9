//! The page over plain HTTP.

use std::os::unix::fs::PermissionsExt;

use regex_lite::Regex;
use serde_json::json;

use super::{screen_of, serve, team};
use crate::commands::{assert_says, squeeze, words};
use crate::harness::{Fleet, WEB, deployment, eventually, eventually_eq};
use crate::reach::grant;
use crate::shared::page::{Serving, client};
use crate::staging::{
    await_sizes, crowd_member1, named, open, override_policy, plaintext, policy, run_on,
};

fn fetch(address: &str, headers: &[(&str, &str)]) -> (u16, String) {
    let request =
        headers.iter().fold(client().get(address), |it, (name, value)| it.header(*name, *value));
    let mut reply = request.call().unwrap();
    (reply.status().as_u16(), reply.body_mut().read_to_string().unwrap())
}

impl Serving {
    /// Waits until the screen has all of these in its text, and returns its HTML.
    #[track_caller]
    fn shows(&self, screen: &str, parts: &[&str]) -> String {
        eventually(&format!("{screen} to show {parts:?}"), || {
            let (_, html) = fetch(&self.at(screen), &[]);
            let text = text(&html);
            if parts.iter().all(|part| text.contains(part)) { Ok(html) } else { Err(text) }
        })
    }

    fn seal(&self, plan: &str) -> String {
        let html = self.shows(plan, &["The same, as a command"]);
        Regex::new(r#"name="seal" value="(\w+)""#).unwrap().captures(&html).unwrap()[1].into()
    }

    fn confirm(&self, plan: &str, seal: &str) -> (u16, String) {
        let mut reply = client().post(self.at(plan)).send_form([("seal", seal)]).unwrap();
        (reply.status().as_u16(), text(&reply.body_mut().read_to_string().unwrap()))
    }
}

fn text(html: &str) -> String {
    squeeze(&Regex::new("<[^>]*>").unwrap().replace_all(html, " "))
}

fn rebalance_plan(fleet: &Fleet) -> String {
    format!("plan?do=rebalance&namespace={}&kind=Deployment&name=web", fleet.namespace)
}

#[test]
fn nothing_is_served_without_the_token_or_to_another_host_or_origin() {
    let fleet = Fleet::shared();
    let (page, other) = (serve(&fleet, ""), serve(&fleet, ""));
    let form = Regex::new(r"^(http://127\.0\.0\.1:\d+)/([0-9a-f]{32})/$").unwrap();
    let [own, others] = [&page, &other].map(|it| form.captures(&it.address).unwrap());
    let origin = &own[1];
    for path in ["/", "/page.js", "/moves", &format!("/{}/", &others[2])] {
        assert_eq!(fetch(&format!("{origin}{path}"), &[]).0, 403, "{path}");
    }
    for (header, status) in
        [(("origin", origin), 200), (("origin", &others[1]), 403), (("host", "fleet.example"), 403)]
    {
        assert_eq!(fetch(&page.address, &[header]).0, status, "{header:?}");
    }
    for (screen, status) in
        [("page.js", 200), ("nothing", 404), ("?page=x", 400), ("plan?do=explode", 404)]
    {
        assert_eq!(fetch(&page.at(screen), &[]).0, status, "{screen}");
    }
    let taken = origin.rsplit(':').next().unwrap();
    assert_says(
        &fleet.evenkeel(&["ui", "--no-open", "--port", taken]).failure(),
        &["cannot serve on port"],
    );
    assert_says(
        &fleet.evenkeel(&words("ui --no-open --as nobody")).failure(),
        &["name yours with -n"],
    );
}

#[test]
fn the_browser_is_started_with_an_address_that_works_once() {
    let (fleet, programs) = (Fleet::shared(), tempfile::tempdir().unwrap());
    let (opener, opened) = (programs.path().join("xdg-open"), programs.path().join("opened"));
    std::fs::write(&opener, format!("#!/bin/sh\necho \"$1\" > {}\n", opened.display())).unwrap();
    std::fs::set_permissions(&opener, std::fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = fleet.evenkeel_command(&["ui"]);
    command.env("PATH", programs.path());
    let page = Serving::page(command).unwrap();

    let given = eventually("the browser", || {
        std::fs::read_to_string(&opened).ok().filter(|it| it.ends_with('\n'))
    });
    assert_ne!(given.trim(), page.address);
    let reply = client().get(given.trim()).call().unwrap();
    assert!(page.address.ends_with(reply.headers()["location"].to_str().unwrap()));
    assert_eq!(fetch(given.trim(), &[]).0, 403);
}

#[test]
fn the_page_has_the_commands_words_and_no_markup_or_secret_of_a_user() {
    const MARKUP: &str = "<img src=x onerror=alert(1)>";
    const NAME: &str = "<b>$(id) 'x'";
    let fleet = Fleet::shared();
    let mut broken = deployment("broken", 1);
    broken["spec"]["template"]["spec"]["containers"][0]["image"] = json!(format!("fake/{MARKUP}"));
    run_on(&fleet, &[1, 2], &deployment("web", 3));
    fleet.hub.apply(broken);
    fleet.hub.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"key": "swordfish"}}));
    let mut overriding = override_policy(
        "keys",
        json!([{"overriders": plaintext("add", "/data/more", json!("aHVudGVyMg=="))}]),
    );
    overriding["spec"]["resourceSelectors"] = json!([{"apiVersion": "v1", "kind": "Secret"}]);
    fleet.hub.apply(overriding);
    fleet.hub.apply(policy("keys", &["Secret"], json!({"clusterAffinity": named(&[1, 2])})));
    let page = serve(&fleet, "");

    let printed = fleet.evenkeel(&["explain", WEB, "-n", &fleet.namespace]).success();
    let steady = Vec::from_iter(
        squeeze(&printed)
            .lines()
            .filter(|it| !it.contains("room for"))
            .map(|it| it.trim_end_matches(':').to_owned()),
    );
    page.shows(
        &screen_of(&fleet, "Deployment", "web"),
        &Vec::from_iter(steady.iter().map(String::as_str)),
    );

    for screen in
        [format!("?namespace={}", fleet.namespace), screen_of(&fleet, "Deployment", "broken")]
    {
        assert!(!page.shows(&screen, &["fake/&lt;img src=x"]).contains("<img src=x"));
    }
    let asked = evenkeel_runtime::escaped(NAME);
    for screen in [format!("?q={asked}&kind={asked}"), format!("cluster?name={asked}")] {
        assert!(!page.shows(&screen, &["&lt;b&gt;"]).contains("<b>"), "{screen}");
    }

    let secret = page.shows(&screen_of(&fleet, "Secret", "keys"), &["2/2 ready", "add /data/more"]);
    let plan = page.shows(
        &format!("plan?do=rebalance&namespace={}&kind=Secret&name=keys", fleet.namespace),
        &["Plan for"],
    );
    for content in ["swordfish", "c3dvcmRmaXNo", "hunter2", "aHVudGVyMg"] {
        assert!(!secret.contains(content) && !plan.contains(content), "{content}");
    }
}

#[test]
fn only_the_plan_that_was_seen_is_carried_out_and_only_by_one_who_may() {
    let fleet = Fleet::shared();
    crate::staging::confine_to_member1(&fleet, &[deployment("web", 3)]);
    let (page, plan) = (serve(&fleet, ""), rebalance_plan(&fleet));
    page.shows(&plan, &["0 to move"]);
    let harmless = page.seal(&plan);
    open(&fleet, &[2, 3]);
    page.shows(
        &plan,
        &[
            "member1=3 member1=1 member2=1 member3=1",
            &format!("evenkeel rebalance {WEB} -n {} --context hub", fleet.namespace),
        ],
    );
    let (status, answer) = page.confirm(&plan, &harmless);
    assert_eq!(status, 409);
    assert_says(&answer, &["the plan has changed", "1 to move"]);

    for (flags, why) in [
        ("--read-only".into(), "started with --read-only"),
        (
            team(&fleet, "view"),
            "you may not create WorkloadRebalancers, nor patch ResourceBindings",
        ),
    ] {
        let barred = serve(&fleet, &flags);
        assert!(
            !barred
                .shows(&screen_of(&fleet, "Deployment", "web"), &["Disabled: ", why])
                .contains("plan?do=")
        );
        let (status, answer) = barred.confirm(&plan, &barred.seal(&plan));
        assert_eq!(status, 409);
        assert_says(&answer, &[why]);
    }
    assert_eq!(
        fleet.hub.get("resourcebinding/web-deployment")["spec"]["clusters"],
        json!([{"name": "member1", "replicas": 3}])
    );

    assert_eq!(page.confirm(&plan, &page.seal(&plan)).0, 303);
    await_sizes(&fleet, WEB, &[1, 1, 1]);
}

#[test]
fn a_team_sees_its_own_namespace_until_it_loses_the_right() {
    let (fleet, neighbour) = (Fleet::shared(), Fleet::shared());
    crowd_member1(&fleet, &[deployment("web", 1)]);
    crowd_member1(&neighbour, &[deployment("theirs", 1)]);
    let page = serve(&fleet, &team(&fleet, "view"));
    for (screen, words) in [
        ("", "deployment/ web"),
        ("moves", "You may not watch WorkloadRebalancers"),
        ("cluster?name=member1", "you may not patch Clusters"),
        ("plan?do=drain&name=member1", "There is no plan"),
    ] {
        assert!(!page.shows(screen, &[words]).contains("theirs"), "{screen}");
    }
    page.shows(&screen_of(&neighbour, "Deployment", "theirs"), &["Not found"]);

    // It would move other namespaces' workloads too.
    let role = json!({"apiGroups": ["cluster.karmada.io"], "resources": ["clusters"], "verbs": ["get", "patch"]});
    let metadata = json!({"name": fleet.namespace});
    fleet.hub.apply(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": [role]}));
    grant(
        &fleet.hub,
        "ClusterRoleBinding",
        &fleet.namespace,
        &format!("Group/{}-team", fleet.namespace),
    );
    page.shows(
        "plan?do=drain&name=member1",
        &["There is no plan", "the bindings of every namespace"],
    );

    fleet.hub.delete(&format!("rolebinding/{}-team-view", fleet.namespace));
    page.shows("", &["This page is stale", "forbidden"]);
}

#[test]
fn the_page_says_when_the_control_plane_or_the_hub_has_stopped_and_recovers() {
    let fleet = Fleet::private(1, &[]);
    run_on(&fleet, &[1], &deployment("web", 1));
    let pages = [serve(&fleet, ""), serve(&fleet, &team(&fleet, "view"))];
    let all_show = |parts: &[&str]| pages.iter().for_each(|page| _ = page.shows("", parts));
    all_show(&["Live", "Ready 1/1"]);
    let hidden_tab = || fetch(&pages[0].at("moves"), &[("evenkeel-hidden", "true")]);
    eventually_eq("a hidden tab's answer", 204, || hidden_tab().0);

    fleet.stop("control-plane");
    all_show(&["Stale", "no control plane leads this hub"]);
    assert_says(&hidden_tab().1, &["<title>Stale"]);
    fleet.kill("hub");
    all_show(&["Stale", "it last read the hub", "Ready 1/1"]);
    pages[0].shows("cluster?name=member1", &["Disabled: the page is not current"]);

    fleet.start("hub");
    fleet.start("control-plane");
    eventually("the webhook", || fleet.hub.try_patch(WEB, json!({"spec": {"replicas": 2}})));
    eventually_eq("the sizes", [Some(2)], || fleet.sizes(WEB));
    all_show(&["Live", "Ready 2/2"]);
}
