use std::time::Duration;

use k8s_openapi::ByteString;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpStream;

use super::*;

/// A server on a free port, which lives as long as the test's runtime, and a client that trusts it.
async fn serve() -> (SocketAddr, kube::Client) {
    let certificate = Certificate::issue("127.0.0.1", jiff::Timestamp::now()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for name in ["tls.crt", "tls.key"] {
        let pem = ByteString::deserialize(&certificate.secret()["data"][name]).unwrap();
        std::fs::write(folder.path().join(name), pem.0).unwrap();
    }
    let (address, source) =
        (([127, 0, 0, 1], 0).into(), CertificateSource::Folder(folder.path().into()));
    let options = WebhookOptions { address, source, rules: AdmissionSettings::default() };
    let no_hub = Client::new(kube::Config::new("http://127.0.0.1:0".parse().unwrap())).unwrap();
    let server = Server::bind(&no_hub, options).await.unwrap();
    let address = server.address().unwrap();
    tokio::spawn(server.serve());

    let mut config = kube::Config::new(format!("https://{address}").parse().unwrap());
    let authority = CertificateDer::from_pem_slice(&certificate.authority.0).unwrap();
    config.root_cert = Some(vec![authority.to_vec()]);
    (address, Client::new(config).unwrap().kube())
}

async fn ask(client: &kube::Client, object: &str) -> Result<Value, kube::Error> {
    let review = format!(r#"{{"request": {{"uid": "7", "object": {object}}}}}"#);
    let request = http::Request::post("/mutate-work").header("content-type", "application/json");
    let mut reply: Value = client.request(request.body(review.into_bytes()).unwrap()).await?;
    Ok(reply["response"].take())
}

#[tokio::test]
async fn a_client_that_never_finishes_its_handshake_holds_up_no_other() {
    let (address, client) = serve().await;
    let silent = TcpStream::connect(address).await.unwrap();
    assert_eq!(ask(&client, "{}").await.unwrap()["allowed"], true);
    // Had the server waited for it, it would have timed it out by now.
    let closed = tokio::time::timeout(Duration::from_millis(10), silent.peek(&mut [0])).await;
    assert!(closed.is_err());
}

#[tokio::test]
async fn reviews_past_the_limits_are_refused_and_the_server_carries_on() {
    let (_, client) = serve().await;
    let padded = |size| format!(r#"{{"padding": "{}"}}"#, "x".repeat(size));
    assert!(ask(&client, &padded(BODY_LIMIT)).await.is_err());
    assert_eq!(ask(&client, &padded(BODY_LIMIT - 100)).await.unwrap()["allowed"], true);

    let deep = ask(&client, &format!("{}{}", "[".repeat(500), "]".repeat(500))).await.unwrap();
    assert_eq!((&deep["uid"], &deep["allowed"]), (&"7".into(), &false.into()));
    assert_eq!(deep["status"]["code"], 400);
}
