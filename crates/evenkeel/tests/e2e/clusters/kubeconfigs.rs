//! What kubectl connects with, `join` and the control plane connect with too.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_lab::HUB;
use serde_json::{Value, json};

use super::certificates::{Curve, Form, Holder};
use super::tunnels::Tunnel;
use super::{QUICK, cluster};
use crate::harness::{Fleet, Output, eventually, eventually_eq, run};
use crate::staging::policy;

const MEMBER: &str = "member1";

#[test]
fn what_kubectl_takes_joins_and_no_less_is_verified() {
    let fleet = Fleet::private(1, QUICK);
    fleet.hub.apply(policy("all", &["ConfigMap"], json!({})));
    let token = format!("{}\n", fleet.administrator(MEMBER, "operator"));
    let user = json!({"tokenFile": fleet.write_file("token", &token)});
    assert_joins(&fleet, &json!({}), &user);
    unusual_client_certificates(&fleet);
    the_systems_roots(&fleet, &user);
    a_socks_proxy_with_a_password(&fleet, &user);
    unusual_server_certificates(&fleet, &user);
}

#[test]
fn a_kubeconfig_may_be_piped_but_neither_ignores_its_authority_nor_sends_a_token_in_the_clear() {
    let fleet = Fleet::shared();
    let get = |kubeconfig: &Path| {
        let command = fleet.evenkeel_command(&["get", "--kubeconfig", "/dev/stdin"]);
        let mut piped = Command::new("sh");
        piped
            .args(["-c", r#"cat | "$@""#, "sh"])
            .arg(command.get_program())
            .args(command.get_args());
        run(piped, &fs::read_to_string(kubeconfig).unwrap())
    };
    let keys = fleet.lab.pki(HUB);
    let user = json!({"client-certificate": keys.join("client.crt"), "client-key": keys.join("client.key")});
    get(&fleet.kubeconfig(HUB, &json!({}), &user)).success();
    let refusal = get(&fleet.kubeconfig(HUB, &json!({"insecure-skip-tls-verify": true}), &user));
    assert!(
        refusal.failure().contains("both a certificate authority and insecure-skip-tls-verify")
    );

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let plain = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
    let head = std::thread::spawn(move || {
        let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
        lines.take_while(|line| !line.is_empty()).collect::<String>()
    });
    get(&fleet.kubeconfig(HUB, &plain, &json!({"token": "hunter2"}))).failure();
    let head = head.join().unwrap();
    assert!(head.starts_with("GET /api") && !head.contains("hunter2"), "{head}");
}

fn unusual_client_certificates(fleet: &Fleet) {
    let authority = Holder::of_lab(&fleet.lab.pki(MEMBER));
    for (curve, form) in [(Curve::P256, Form::Version1), (Curve::P521, Form::Leaf)] {
        let ada = Holder::new("ada", curve);
        let user = json!({
            "client-certificate": fleet.write_file("crt", &authority.certify(&ada, form)),
            "client-key-data": BASE64_STANDARD.encode(&ada.key_pem),
        });
        assert_joins(fleet, &json!({}), &user);
    }

    let ada = Holder::new("ada", Curve::P256);
    let certificate = authority.certify(&ada, Form::Version1);
    let status = json!({"clientCertificateData": certificate, "clientKeyData": ada.key_pem});
    let printed = fleet.write_file("credential", &json!({"status": status}).to_string());
    let version = "client.authentication.k8s.io/v1beta1";
    let user = json!({"exec": {"apiVersion": version, "command": "cat", "args": [printed]}});
    let refusal = join(fleet, &fleet.kubeconfig(MEMBER, &json!({}), &user)).failure();
    assert!(refusal.contains("have it issue version 3"), "{refusal}");
}

fn the_systems_roots(fleet: &Fleet, user: &Value) {
    let file = fleet.kubeconfig(MEMBER, &json!({"certificate-authority": null}), user);
    let refusal = join(fleet, &file).failure();
    assert!(refusal.contains("give the authority that signed it"), "{refusal}");

    let mut command = fleet.evenkeel_command(&["join", MEMBER, "--cluster-kubeconfig"]);
    command.arg(file).env("SSL_CERT_FILE", fleet.lab.pki(MEMBER).join("ca.crt"));
    run(command, "").success();
    assert_eq!(secret(fleet)["caBundle"], "");
    assert_eq!(cluster(fleet, MEMBER)["spec"]["insecureSkipTLSVerification"], Value::Null);
}

fn a_socks_proxy_with_a_password(fleet: &Fleet, user: &Value) {
    let proxy = Tunnel::socks(fleet, MEMBER);
    let settings = json!({"proxy-url": format!("socks5://ada:p%40ss@{}", proxy.address)});
    assert_joins(fleet, &settings, user);
    assert_eq!(proxy.next_login(), "ada:p@ss");
    assert_eq!(cluster(fleet, MEMBER)["spec"]["proxyURL"], format!("socks5://{}/", proxy.address));
    assert_eq!(secret(fleet)["proxyAuth"], BASE64_STANDARD.encode("ada:p%40ss"));

    let rotated = json!({"stringData": {"proxyAuth": "ada:rotated"}});
    fleet.hub.within("karmada-cluster").patch("secret/member1", rotated);
    eventually_eq("the control plane's login", "ada:rotated", || proxy.next_login());
    fleet.hub.patch("cluster/member1", json!({"spec": {"proxyURL": null}}));

    // The environment neither adds to what the hub is told, nor takes from it.
    let stored = json!(format!("socks5://{}/", proxy.address));
    for (named, expected) in [(&json!({}), Value::Null), (&settings, stored)] {
        let mut command = fleet.evenkeel_command(&["join", MEMBER, "--cluster-kubeconfig"]);
        command.arg(fleet.kubeconfig(MEMBER, named, user)).env("NO_PROXY", "127.0.0.1");
        command.env("HTTPS_PROXY", settings["proxy-url"].as_str().unwrap());
        run(command, "").success();
        assert_eq!(cluster(fleet, MEMBER)["spec"]["proxyURL"], expected);
    }
    fleet.hub.patch("cluster/member1", json!({"spec": {"proxyURL": null}}));
}

/// The API server reads its files again when they change.
fn unusual_server_certificates(fleet: &Fleet, user: &Value) {
    let serve = |holder: &Holder, certificate: &str| {
        fs::write(fleet.lab.pki(MEMBER).join("server.key"), &holder.key_pem).unwrap();
        fs::write(fleet.lab.pki(MEMBER).join("server.crt"), certificate).unwrap();
    };
    let trusting =
        |authority: &str| json!({"certificate-authority": fleet.write_file("ca", authority)});

    let [server, namesake] = [(); 2].map(|()| Holder::new("server", Curve::P256));
    let own = server.certify(&server, Form::Authority);
    serve(&server, &own);
    assert_joins(fleet, &trusting(&own), user);
    let other = trusting(&namesake.certify(&namesake, Form::Authority));
    let refusal = join(fleet, &fleet.kubeconfig(MEMBER, &other, user)).failure();
    assert!(refusal.contains("it is marked as an authority"), "{refusal}");

    let [authority, server] = ["authority", "server"].map(|name| Holder::new(name, Curve::P521));
    serve(&server, &authority.certify(&server, Form::Leaf));
    assert_joins(fleet, &trusting(&authority.certify(&authority, Form::Authority)), user);
    let forger = Holder::new("authority", Curve::P521);
    let other = trusting(&forger.certify(&forger, Form::Authority));
    let refusal = join(fleet, &fleet.kubeconfig(MEMBER, &other, user)).failure();
    assert!(refusal.contains("BadSignature"), "{refusal}");
}

/// kubectl takes the kubeconfig, `join` does, and the control plane reaches the member afterwards.
#[track_caller]
fn assert_joins(fleet: &Fleet, settings: &Value, user: &Value) {
    let file = fleet.kubeconfig(MEMBER, settings, user);
    let has = |object: &str| {
        let found = fleet.kubectl(&["--kubeconfig", file.to_str().unwrap(), "get", object]);
        if found.code == Some(0) { Ok(()) } else { Err(found.stderr) }
    };
    eventually("kubectl to connect", || has("namespace/default"));
    join(fleet, &file).success();
    let name = format!("sign-{}", fastrand::u32(..));
    fleet.hub.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}));
    eventually("a copy to arrive", || has(&format!("configmap/{name}")));
}

fn join(fleet: &Fleet, kubeconfig: &Path) -> Output {
    fleet.evenkeel(&["join", MEMBER, "--cluster-kubeconfig", kubeconfig.to_str().unwrap()])
}

fn secret(fleet: &Fleet) -> Value {
    fleet.hub.within("karmada-cluster").get("secret/member1")["data"].take()
}
