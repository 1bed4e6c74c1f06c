use axum::Router;
use reqwest::Method;
use runstream_server::Server;
use serde_json::json;
use tempfile::TempDir;
use tokio::{net::TcpListener, sync::Semaphore};

use crate::support::*;

#[tokio::test]
async fn every_route_refuses_an_unknown_query_parameter_by_name() {
    let site = Site::open().await;
    let document = site.get("/openapi.json").expect(200).await;
    let mut routes = 0;
    // An OAuth server adds what it likes to its answer.
    let paths = document["paths"].as_object().unwrap().iter();
    for (path, methods) in paths.filter(|(path, _)| *path != "/v1/oauth/callback") {
        for method in methods.as_object().unwrap().keys() {
            let method = Method::from_bytes(method.to_uppercase().as_bytes()).unwrap();
            let path = format!("{}?surprise=invoice", path.replace(['{', '}'], ""));
            let message = site.request(method, &path).refused(400, "invalid_request").await;
            assert!(message.contains("`surprise`"), "{path}: {message}");
            routes += 1;
        }
    }
    assert!(routes > 20);
}

#[tokio::test]
async fn a_mounted_route_takes_its_own_parameters_and_not_those_of_another() {
    let folder = TempDir::new().unwrap();
    let server = Server::builder(host(&folder, Semaphore::new(0).into())).start().await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let api = Api::at(format!("http://{}/agents", listener.local_addr().unwrap()));
    tokio::spawn(
        axum::serve(listener, Router::new().nest("/agents", server.router())).into_future(),
    );

    let page = api.get("/v1/sessions?agent=default&limit=1&").expect(200).await;
    assert_eq!(page["data"], json!([]));
    let message = api.get("/v1/sessions?status=paused").refused(400, "invalid_request").await;
    assert!(message.contains("`status`") && message.contains("`agent`, `q`"), "{message}");
}
