//! The hub's side of a download.

use std::{path::Path, time::Duration};

use indicatif::ProgressBar;
use reqwest::{
    Method, RequestBuilder, StatusCode,
    header::{ACCEPT_ENCODING, RANGE},
    redirect::Policy,
};
use tokio::{fs, io::AsyncWriteExt};

use super::is_plain_name;
use crate::{LoadOptions, error::Cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 10;
const MAX_ATTEMPTS: u32 = 4;

#[derive(Clone)]
pub(super) struct Client {
    /// Stops at a redirect to the file store, because the hub's own answer describes the file.
    describing: reqwest::Client,
    /// Follows every redirect. Reqwest drops the token when the host changes.
    downloading: reqwest::Client,
    base_url: String,
    token: Option<String>,
}

pub(super) enum Lookup {
    Found(RemoteFile),
    Absent,
    Refused(StatusCode),
}

pub(super) struct RemoteFile {
    pub(super) name: String,
    pub(super) commit: String,
    pub(super) etag: String,
    pub(super) size: u64,
}

impl Client {
    pub(super) async fn new(model: &str, options: &LoadOptions) -> Result<Self, Cause> {
        let builder = |patience| {
            reqwest::Client::builder()
                .user_agent(concat!("runstream/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(patience)
        };
        let within_the_hub = Policy::custom(|hop| {
            let same_origin = hop.previous().iter().all(|url| url.origin() == hop.url().origin());
            if same_origin && hop.previous().len() < MAX_REDIRECTS {
                hop.follow()
            } else {
                hop.stop()
            }
        });
        let token = match (&options.token, &options.token_file) {
            (None, Some(file)) => fs::read_to_string(file).await.ok(),
            (token, _) => token.clone(),
        };
        Ok(Self {
            describing: builder(options.lookup_timeout).redirect(within_the_hub).build()?,
            downloading: builder(options.download_timeout)
                .redirect(Policy::limited(MAX_REDIRECTS))
                .build()?,
            base_url: format!("{}/{model}/resolve", options.endpoint.trim_end_matches('/')),
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
        })
    }

    /// Describes a file as of `commit`, or else of the main branch.
    pub(super) async fn look_up(&self, commit: Option<&str>, file: &str) -> Result<Lookup, Cause> {
        let request = self.request(&self.describing, Method::HEAD, commit.unwrap_or("main"), file);
        let response = match request.send().await? {
            response if response.status() == StatusCode::NOT_FOUND => return Ok(Lookup::Absent),
            response if matches!(response.status().as_u16(), 401 | 403) => {
                return Ok(Lookup::Refused(response.status()));
            }
            response => response.error_for_status()?,
        };
        let header = |names: &[&str]| {
            let value = names.iter().find_map(|name| response.headers().get(*name)?.to_str().ok());
            let value = value.map(|value| value.trim_start_matches("W/").trim_matches('"'));
            let value = value.filter(|value| is_plain_name(value)).map(str::to_owned);
            value.ok_or_else(|| {
                format!("the server is no Hugging Face hub: it sent no {}", names[0])
            })
        };
        Ok(Lookup::Found(RemoteFile {
            name: file.into(),
            commit: match commit {
                Some(commit) => commit.into(),
                None => header(&["x-repo-commit"])?,
            },
            etag: header(&["x-linked-etag", "etag"])?,
            size: header(&["x-linked-size", "content-length"])?.parse()?,
        }))
    }

    /// Completes the file at `partial`, keeping whatever an earlier attempt or process left there.
    pub(super) async fn download(
        &self,
        remote: &RemoteFile,
        partial: &Path,
        bar: &ProgressBar,
    ) -> Result<(), Cause> {
        let mut file = fs::File::options().create(true).append(true).open(partial).await?;
        let mut attempts = 1;
        loop {
            let outcome = self.append(remote, &mut file, bar).await;
            file.flush().await?;
            match outcome {
                Ok(()) => return Ok(file.sync_all().await?),
                Err(cause) if attempts == MAX_ATTEMPTS || cause.is::<std::io::Error>() => {
                    return Err(cause);
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(250) * attempts).await,
            }
            attempts += 1;
        }
    }

    async fn append(
        &self,
        remote: &RemoteFile,
        file: &mut fs::File,
        bar: &ProgressBar,
    ) -> Result<(), Cause> {
        let mut length = file.metadata().await?.len();
        if length == remote.size {
            return Ok(());
        }
        let mut request =
            self.request(&self.downloading, Method::GET, &remote.commit, &remote.name);
        if (1..remote.size).contains(&length) {
            request = request.header(RANGE, format!("bytes={length}-"));
        }
        let mut response = request.send().await?.error_for_status()?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            file.set_len(0).await?;
            length = 0;
        }
        bar.set_position(length);
        bar.reset_eta();
        while length <= remote.size
            && let Some(chunk) = response.chunk().await?
        {
            file.write_all(&chunk).await?;
            length += chunk.len() as u64;
            bar.set_position(length);
        }
        if length != remote.size {
            return Err(format!("the hub sent {length} bytes instead of {}", remote.size).into());
        }
        Ok(())
    }

    fn request(
        &self,
        client: &reqwest::Client,
        method: Method,
        revision: &str,
        file: &str,
    ) -> RequestBuilder {
        let url = format!("{}/{revision}/{file}", self.base_url);
        // Sizes and ranges count the bytes of the file, not of a compressed copy.
        let request = client.request(method, url).header(ACCEPT_ENCODING, "identity");
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }
}
