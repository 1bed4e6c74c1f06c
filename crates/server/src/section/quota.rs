//! `[server.quota]`

use std::{num::NonZeroU64, time::Duration};

use runstream::internal::Time;
use runstream_host::Quota;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

const LONGEST_WINDOW: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// The limits on each user.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct QuotaSection {
    tokens: Option<NonZeroU64>,
    #[serde(default, deserialize_with = "dollars")]
    cost_usd: Option<f64>,
    runs: Option<NonZeroU64>,
    #[serde(default, deserialize_with = "window")]
    per: Option<Duration>,
    running: Option<NonZeroU64>,
}

impl QuotaSection {
    pub(super) fn quota(&self) -> Quota {
        let mut quota = self.per.into_iter().fold(Quota::new(), Quota::per);
        quota = self.tokens.map(u64::from).into_iter().fold(quota, Quota::tokens);
        quota = self.cost_usd.into_iter().fold(quota, Quota::cost_usd);
        quota = self.runs.map(u64::from).into_iter().fold(quota, Quota::runs);
        self.running.map(u64::from).into_iter().fold(quota, Quota::running)
    }
}

fn dollars<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(from)? {
        Some(dollars) if !(dollars.is_finite() && dollars > 0.0) => {
            Err(D::Error::custom("Give a number of US dollars that is more than 0."))
        }
        dollars => Ok(dollars),
    }
}

fn window<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let Some(mut given) = Option::<Value>::deserialize(from)? else { return Ok(None) };
    if let Some(unit @ ("minute" | "hour" | "day" | "week")) = given.as_str() {
        given = format!("1 {unit}").into();
    }
    let usable = Duration::from_secs(1)..=LONGEST_WINDOW;
    let time = Time::deserialize(given).ok().filter(|time| usable.contains(&time.0));
    let advice = "Give `minute`, `hour`, `day`, `week`, or a time from \"1s\" to \"366d\".";
    time.map(|time| Some(time.0)).ok_or_else(|| D::Error::custom(advice))
}
