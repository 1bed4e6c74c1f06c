//! Lends our HTTP client to AWS's credential chain, which then needs none of its own.

use std::{error::Error, time::Duration};

use aws_smithy_runtime_api::client::{
    http::{
        HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient,
        SharedHttpConnector, http_client_fn,
    },
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use reqwest::Request;

use super::fetch::{CONNECT_TIMEOUT, client_for, small_body};

pub(super) fn client() -> SharedHttpClient {
    http_client_fn(|settings, _| SharedHttpConnector::new(Connector(settings.clone())))
}

#[derive(Debug)]
struct Connector(HttpConnectorSettings);

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let connect = self.0.connect_timeout().unwrap_or(CONNECT_TIMEOUT);
        let whole = self.0.read_timeout().map(|read| connect + read);
        HttpConnectorFuture::new(async move {
            exchange(request, connect, whole).await.map_err(ConnectorError::io)
        })
    }
}

async fn exchange(
    request: HttpRequest,
    connect: Duration,
    whole: Option<Duration>,
) -> Result<HttpResponse, Box<dyn Error + Send + Sync>> {
    let request = request.try_into_http1x()?.map(|body| body.bytes().unwrap_or_default().to_vec());
    let mut request = Request::try_from(request)?;
    *request.timeout_mut() = whole;
    let client = client_for(request.url(), connect)?;
    let response = client.execute(request).await.map_err(reqwest::Error::without_url)?;
    let (status, headers) = (response.status(), response.headers().clone());
    let mut answer = http::Response::new(SdkBody::from(small_body(response).await?));
    (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
    Ok(answer.try_into()?)
}
