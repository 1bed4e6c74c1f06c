//! What a host does now and then, beside its runs. Each job can be cut short, and done by any host.

use std::{sync::Arc, time::Duration};

use runstream_protocol::{RunId, Timestamp};
use runstream_store::{Lines, Refusal, Result, StoreError, Uploads};
use tokio::time::sleep;

use crate::{commit::now, drive::Services, history, uploads};

const PURGE_INTERVAL: Duration = Duration::from_secs(10);
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// Erases what has been deleted, where a crash or a caller that left has not seen that through.
pub(crate) async fn purge(services: Arc<Services>) {
    loop {
        match purge_all(&services).await {
            Ok(true) => services.workspaces.sweep(&*services.store).await,
            Ok(false) => {}
            Err(error) => tracing::debug!(%error, "Deleted sessions could not be erased yet."),
        }
        services.scopes.sweep(&*services.store).await;
        sleep(PURGE_INTERVAL).await;
    }
}

/// True if there was anything to erase.
async fn purge_all(services: &Services) -> Result<bool> {
    let mut found = false;
    while services.store.purge(None).await? {
        found = true;
    }
    Ok(found)
}

/// Erases the uploads that no message can name any more.
pub(crate) async fn expire_uploads(services: Arc<Services>) {
    loop {
        let before =
            Timestamp::from_unix_millis(now().unix_millis() - uploads::LIFETIME.as_millis() as i64);
        while services.store.erase_uploads(Uploads::Before(before)).await == Ok(true) {}
        sleep(SWEEP_INTERVAL).await;
    }
}

/// Moves the secrets that an earlier key has encrypted to the current one.
pub(crate) async fn reseal_secrets(services: Arc<Services>) {
    loop {
        match services.keyring.reseal_all(&*services.store).await {
            Ok(None) => return,
            Ok(Some((resealed, unreadable))) => {
                return tracing::info!(
                    resealed,
                    unreadable,
                    "No secret needs an earlier key any more."
                );
            }
            Err(error) => tracing::warn!(%error, "Secrets could not be moved to the new key yet."),
        }
        sleep(PURGE_INTERVAL).await;
    }
}

/// Deletes the workspaces that a crash or another host has left behind.
pub(crate) async fn sweep_workspaces(services: Arc<Services>) {
    loop {
        services.workspaces.sweep(&*services.store).await;
        sleep(SWEEP_INTERVAL).await;
    }
}

/// Deletes what has been unused for `age`: within a tenth of that, and an hour at most.
pub(crate) async fn expire(services: Arc<Services>, age: Duration) {
    let pause = (age / 10).clamp(Duration::from_millis(100), Duration::from_secs(3600));
    loop {
        match expire_all(&services, age).await {
            Ok(0) => {}
            Ok(count) => {
                tracing::debug!(count, "Deleted sessions and runs past their retention.");
                services.workspaces.sweep(&*services.store).await;
            }
            Err(error) => tracing::warn!(%error, "Old sessions could not be deleted."),
        }
        sleep(pause).await;
    }
}

async fn expire_all(services: &Services, age: Duration) -> Result<usize> {
    let mut total = 0;
    while let count @ 1.. = services.store.expire(age).await? {
        total += count;
        purge_all(services).await?;
        services.store.scrub().await.ok();
    }
    Ok(total)
}

/// Adds the runs of an older format to the full-text index, the newest first.
pub(crate) async fn index_old_runs(services: Arc<Services>) {
    let index_some = || async {
        let mut runs = Vec::new();
        for run in services.store.unindexed().await? {
            runs.push((run.clone(), words_in(&services, &run).await?));
        }
        if runs.is_empty() { Ok(false) } else { services.store.index(runs).await.map(|()| true) }
    };
    loop {
        match index_some().await {
            Ok(true) => {}
            Ok(false) | Err(StoreError::Closed) => return,
            Err(_) => sleep(PURGE_INTERVAL).await,
        }
    }
}

/// A log that has gone, or cannot be read, has none. What has been logged since the store was upgraded
/// is in the index already, so its blobs are not read.
async fn words_in(services: &Services, run: &RunId) -> Result<Vec<String>> {
    let events = history::outline(&*services.store, run).await.and_then(|outline| {
        let lines = outline.iter().flat_map(Lines::iter);
        let old = lines.filter(|line| !services.blobs.has_references(line.json));
        old.map(|line| line.parse()).collect::<Result<Vec<_>>>()
    });
    match events {
        Ok(events) => {
            Ok(events.iter().filter_map(|event| history::words_of(&event.kind)).collect())
        }
        Err(StoreError::Damaged(_) | StoreError::Refused(Refusal::UnknownRun(_))) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// Says which unfinished runs no host will take up.
pub(crate) async fn warn_of_stranded_runs(services: Arc<Services>) {
    let offered = services.store.offered_queues().await.unwrap_or_default();
    for (agent, runs) in services.store.unfinished_by_agent().await.unwrap_or_default() {
        if services.queues.producer(&agent).is_none() && !offered.contains(&agent) {
            tracing::warn!(
                agent,
                runs,
                "Runs wait for an agent that is not configured. Bring it back, or cancel them."
            );
        }
    }
}
