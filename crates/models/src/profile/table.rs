//! Finds a model in the bundled table. Nothing else looks into a model's name.

use std::sync::LazyLock;

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{Profile, Traits};
use crate::{Dialect, preset::Vendor};

/// A major and a minor version.
type Version = (u8, u8);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Condition {
    api: Vec<Dialect>,
    vendor: Vec<Vendor>,
    family: Vec<String>,
    name: Vec<String>,
    except: Vec<String>,
    since: Option<Version>,
    before: Option<Version>,
}

#[expect(clippy::expect_used, reason = "the table is part of the source, and every test reads it")]
static ROWS: LazyLock<Vec<(Condition, Profile)>> =
    LazyLock::new(|| parse(include_str!("table.toml")).expect("a well-formed table"));

fn parse(text: &str) -> Result<Vec<(Condition, Profile)>, toml::de::Error> {
    #[derive(Deserialize)]
    struct Table {
        row: Vec<toml::Table>,
    }
    let rows = toml::from_str::<Table>(text)?.row.into_iter().map(|mut row| {
        let condition = row.remove("when").map(toml::Value::try_into).transpose()?;
        Ok((condition.unwrap_or_default(), row.try_into()?))
    });
    rows.collect()
}

pub(crate) fn look_up(dialect: Dialect, vendor: Vendor, model: &str) -> Traits {
    fn allows<T: PartialEq>(listed: &[T], value: &T) -> bool {
        listed.is_empty() || listed.contains(value)
    }
    let name = makers_name(dialect, model).to_ascii_lowercase();
    let version = version(&name);
    let fits = |patterns: &[String]| patterns.iter().any(|it| WildMatch::new(it).matches(&name));
    let family = name.chars().take_while(char::is_ascii_alphabetic).collect();
    let mut traits = Traits { like: model.to_owned(), family, ..Traits::default() };
    for (when, profile) in ROWS.iter() {
        let holds = allows(&when.api, &dialect)
            && allows(&when.vendor, &vendor)
            && allows(&when.family, &traits.family)
            && when.since.is_none_or(|since| version.is_some_and(|it| it >= since))
            && when.before.is_none_or(|before| version.is_some_and(|it| it < before))
            && (when.name.is_empty() || fits(&when.name))
            && !fits(&when.except);
        if holds {
            traits.apply(profile);
        }
    }
    traits
}

/// The name without what a reseller puts around it, as in `us.anthropic.NAME-v1:0` on Bedrock.
pub(crate) fn makers_name(dialect: Dialect, model: &str) -> &str {
    let mut name = model.rsplit('/').next().unwrap_or(model);
    if dialect != Dialect::Bedrock {
        return name;
    }
    while let Some((prefix, rest)) = name.split_once('.')
        && !prefix.contains(|c: char| c.is_ascii_digit())
    {
        name = rest;
    }
    let is_revision = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    name.rsplit_once("-v").filter(|(_, end)| is_revision(end)).map_or(name, |(name, _)| name)
}

/// The first number, and one that follows it after a dot or dash. Dates are too long to count.
fn version(name: &str) -> Option<Version> {
    fn number(text: &str) -> Option<(u8, &str)> {
        let digits = text.bytes().take_while(u8::is_ascii_digit).count();
        Some((text[..digits].parse().ok().filter(|_| digits <= 2)?, &text[digits..]))
    }
    let (major, rest) = number(name.trim_start_matches(|c: char| !c.is_ascii_digit()))?;
    Some((major, rest.strip_prefix(['.', '-']).and_then(number).map_or(0, |(minor, _)| minor)))
}
