//! A member on a network of its own, from which one gateway leads out and nothing leads in.

use std::process::Command;
use std::sync::Arc;

use super::docker::{Network, docker};
use super::kubernetes::Kubernetes;
use super::release::{DEDICATED, Host, await_pods, web};
use crate::commands::{assert_says, words};
use crate::harness::{Fleet, WEB, eventually_eq, run, stays};
use crate::staging::{even_policy, named, text};

const GATEWAY: &str = "listen out
 bind :443
 timeout connect 2s
 timeout client 1h
 timeout server 1h
 server hub a-hub.default.svc:443
";

#[test]
#[ignore = "needs Docker"]
fn a_member_with_no_route_in_is_served_and_debugged_through_its_agent() {
    let host = Host::start();
    host.install(&format!("{DEDICATED},args={{--release-delay=1s}}"));
    let (hub, behind) = (host.hub(), Arc::new(Network::new()));
    let (open, private) =
        (Kubernetes::start(&host.network, "member1"), Kubernetes::start(&behind, "member2"));
    let ((gateway, _), inside) =
        (host.network.start_haproxy("gateway", GATEWAY), behind.fixed_address());
    behind.connect(&gateway, inside);
    let reaches = |member: &Kubernetes| {
        let probe = format!("exec {} nc -w 2 {} 6443", host.cluster.container, member.address);
        docker(&words(&probe)).code == Some(0)
    };
    assert_eq!([&open, &private].map(reaches), [true, false]);

    let pull = format!("--pull --image=evenkeel.test/evenkeel --hub-url=https://{inside}");
    for (member, flags) in [(&open, ""), (&private, &*pull)] {
        let (name, file) = (&member.api.name, member.kubeconfig.display());
        hub.evenkeel(&words(&format!("join {name} --cluster-kubeconfig={file} {flags}"))).success();
        hub.await_ready(name, "True");
    }
    assert_eq!(hub.api.within("karmada-cluster").list("secrets", "").len(), 1);
    hub.apply(&even_policy(named(&[1, 2])));
    hub.apply(&web(2, 0));
    await_pods([&open, &private], [1, 1]);

    let kubectl = Fleet::bare(1).lab.kubectl().canonicalize().unwrap();
    let server = host.cluster.api.get("service/a-hub")["spec"]["externalIPs"][0].take();
    let logs = hub.evenkeel(&["logs", WEB]).success();
    for member in [&open, &private] {
        let (name, pod) = (&member.api.name, member.api.list("pods", "").remove(0));
        let pod = text(&pod["metadata"]["name"]);
        assert_says(&logs, &[&format!("[{name}/{pod}/web] {pod}")]);
        let proxy = format!("apis/cluster.karmada.io/v1alpha1/clusters/{name}/proxy");
        // Each is a new connection, to either of the two replicas.
        for _ in 0..4 {
            let mut exec = Command::new(&kubectl);
            exec.env("KUBECONFIG", &hub.kubeconfig)
                .env("KUBECACHEDIR", hub.kubeconfig.with_file_name("cache"));
            exec.args(words(&format!(
                "--tls-server-name=a-hub.default.svc --server=https://{}/{proxy} exec -i {pod} -- cat",
                text(&server)
            )));
            assert_eq!(run(exec, "there and back").success(), "there and back");
        }
    }

    // With its way out gone, it keeps what it has, and the hub waits for it.
    behind.disconnect(&gateway);
    hub.apply(&even_policy(named(&[2])));
    let counts = || [&open, &private].map(|member| member.api.list("pods", "").len());
    stays("the pods", [1, 1], 8, counts);
    behind.connect(&gateway, inside);
    eventually_eq("the pods", [0, 2], counts);

    // More than one connection could buffer while the first is printed.
    let mut loud = web(4, 0);
    let command = &mut loud["spec"]["template"]["spec"]["containers"][0]["command"][2];
    *command = format!("yes $(printf %02000d 0) | head -n 2500; {}", text(command)).into();
    hub.apply(&loud);
    eventually_eq("the lines", (Some(0), 4 * 2501), || {
        let logs = hub.evenkeel(&["logs", WEB]);
        (logs.code, logs.stdout.lines().count())
    });
}
