//! Every screen of an empty, a busy and a broken fleet, on a desk and on a phone.
//!
//! With `EVENKEEL_TEST_PICTURES=FOLDER` each is saved there, and `docs/fleet.png` is made again.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use evenkeel_api::keys::annotation;
use serde_json::{Value, json};

use super::Visitor;
use crate::commands::words;
use crate::harness::{Fleet, eventually};
use crate::releases::one_at_a_time;
use crate::staging::{gated, let_up};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const DESK: u32 = 1360;
const PHONE: u32 = 375;

#[test]
#[ignore = "needs Chromium"]
fn every_screen_fits_a_desk_and_a_phone() {
    let fleet = Fleet::private(3, &[]);
    let visitor = Visitor::new(&fleet, "");
    visitor.picture("empty-fleet", "", &["Nothing is propagated yet"]);
    visitor.picture("empty-moves", "moves", &["Nothing is moving"]);
    visitor.picture("empty-cluster", "cluster?name=member1", &["Plan for 0 workloads"]);

    make_busy(&fleet, &visitor);
    let workload = |name| format!("workload?namespace=payments&kind=Deployment&name={name}");
    visitor.picture("busy-fleet", "", &["ImagePullBackOff", "Moving", "approv"]);
    if let Some(folder) = std::env::var_os("EVENKEEL_TEST_PICTURES") {
        std::fs::copy(
            Path::new(&folder).join("busy-fleet-light.png"),
            format!("{ROOT}/docs/fleet.png"),
        )
        .unwrap();
    }
    visitor.picture("busy-moves", "moves", &["AwaitingApproval", "InProgress"]);
    visitor.picture("busy-move", &workload("checkout"), &["Floor 12", "is simulated", "Strategy"]);
    visitor.picture(
        "busy-release",
        &workload("invoices"),
        &["AwaitingApproval", "is simulated", "Strategy"],
    );
    visitor.picture("busy-cluster", "cluster?name=member1", &["cannot move"]);
    visitor.picture("busy-plan", "plan?do=drain&name=member1", &["evenkeel drain member1"]);

    fleet.evenkeel(&words("drain member1 --yes --no-wait")).success();
    fleet.kill("member2");
    visitor.picture("broken-fleet", "", &["cluster/member2", "under drain", "2 of 3"]);
    visitor.picture(
        "broken-workload",
        &workload("fraud-check"),
        &["member2 is left out", "Strategy"],
    );
    visitor.picture("broken-cluster", "cluster?name=member1", &["left on member1"]);
    visitor.picture(
        "broken-plan",
        "plan?do=drain&name=member3",
        &["Warning: member2 is not Ready"],
    );
    fleet.kill("hub");
    visitor.picture("broken-hub", "moves", &["This page is stale"]);
    visitor.assert_no_errors();
}

/// The examples, a move that waits, a release that awaits approval and an image that cannot be pulled.
fn make_busy(fleet: &Fleet, visitor: &Visitor) {
    let payments = fleet.hub.within("payments");
    let run = |line: &str| fleet.evenkeel(&words(line)).success();
    let sized = |name: &str, mut workload: Value, image: &str| {
        workload["metadata"]["name"] = json!(name);
        workload["spec"]["selector"]["matchLabels"]["app"] = json!(name);
        let pod = &mut workload["spec"]["template"];
        pod["metadata"]["labels"]["app"] = json!(name);
        pod["spec"]["containers"][0]["image"] = json!(image);
        pod["spec"]["containers"][0]["resources"]["requests"] =
            json!({"cpu": "2", "memory": "6Gi"});
        workload
    };
    payments.apply(include_str!("fleet.yaml"));
    run("cordon member3");
    payments.apply(sized("checkout", gated("checkout", 12), "checkout:4"));
    visitor.go("");
    eventually("checkout", || {
        fleet
            .members
            .iter()
            .for_each(|it| _ = let_up(&it.within("payments"), "checkout", usize::MAX));
        payments.get("deployment/checkout")["status"]["availableReplicas"] == 12
    });
    run("uncordon member3");
    for example in ["shop", "ledger"] {
        fleet
            .kubectl(&["--namespace=", "apply", "-f", &format!("{ROOT}/examples/{example}.yaml")])
            .success();
    }
    let invoices = |image| {
        let mut workload = sized("invoices", one_at_a_time(6), image);
        workload["metadata"]["annotations"] = json!({annotation::ROLLOUT: "careful"});
        payments.apply(workload);
    };
    invoices("invoices:1");
    payments.apply(sized("fraud-check", one_at_a_time(2), "fake/fraud-check:7"));
    run("rollout status deploy/invoices -n payments --timeout=90s");
    invoices("invoices:2");
    run("rebalance deploy/checkout -n payments --yes --no-wait --name bring-back");
    crate::staging::bring_up(&fleet.member(3).within("payments"), "checkout", 1);
    visitor.sees("#grid", &["Ready 8/8", "Ready 6/6", "12/12", "1/4"]);
}

impl Visitor {
    #[track_caller]
    fn picture(&self, name: &str, screen: &str, parts: &[&str]) {
        self.go(screen);
        self.sees("body", parts);
        for (variant, width, scheme) in
            [("phone", PHONE, "light"), ("dark", DESK, "dark"), ("light", DESK, "light")]
        {
            let resize = |height: &Value| {
                let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
                self.devtools("Emulation.setDeviceMetricsOverride", metrics);
            };
            resize(&json!(400));
            self.devtools(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            );
            assert_eq!(
                self.run("return document.documentElement.scrollWidth"),
                width,
                "{name} is too wide"
            );
            if let Some(folder) = std::env::var_os("EVENKEEL_TEST_PICTURES") {
                resize(&self.run("return document.documentElement.scrollHeight"));
                let shot = self.devtools("Page.captureScreenshot", json!({}));
                let picture = BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
                std::fs::create_dir_all(&folder).unwrap();
                std::fs::write(Path::new(&folder).join(format!("{name}-{variant}.png")), picture)
                    .unwrap();
            }
        }
    }
}
